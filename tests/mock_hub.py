"""A local stand-in for the Hugging Face hub, which serves a folder for each revision of one model."""

import hashlib
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def serving(name, revisions, port=0):
    """Gives its address, and the list of the paths that are asked for."""
    pages, requests = {}, []
    for revision, folder in revisions.items():
        commit = hashlib.sha1(revision.encode()).hexdigest()
        files = {path.name: path.read_bytes() for path in folder.iterdir()}
        listing = [{"type": "file", "path": file, "size": len(content), "oid": "0"} for file, content in files.items()]
        about = {"id": name, "sha": commit, "siblings": [{"rfilename": file} for file in files]}
        for alias in (revision, commit):
            pages |= {f"/{name}/resolve/{alias}/{file}": (commit, content) for file, content in files.items()}
            pages[f"/{name}/resolve/{alias}/"] = commit, None
            pages[f"/api/models/{name}/tree/{alias}"] = commit, json.dumps(listing).encode()
            pages[f"/api/models/{name}/revision/{alias}"] = commit, json.dumps(about).encode()
        pages.setdefault(f"/api/models/{name}", (commit, json.dumps(about).encode()))

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            path = self.path.partition("?")[0]
            requests.append(path)
            commit, content = pages.get(path) or pages.get(path.rpartition("/")[0] + "/", ("", None))
            self.send_response(404 if content is None else 200)
            if content is None:
                self.send_header("X-Error-Code", "EntryNotFound")
            self.send_header("X-Repo-Commit", commit)
            self.send_header("ETag", f'"{hashlib.sha256(content or b"").hexdigest()}"')
            self.send_header("Content-Length", str(len(content or b"")))
            self.end_headers()
            return content or b""

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", port), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", requests
        finally:
            server.shutdown()
