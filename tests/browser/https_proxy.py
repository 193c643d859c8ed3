"""A reverse proxy on loopback that does what docs/serving.md asks of one: HTTPS, under a path prefix."""

import asyncio
import ssl
import subprocess
import threading
from contextlib import suppress

PREFIX = "/tools/blame"


class HttpsProxy:
    def __init__(self, upstream_port, folder):
        self.upstream_port = upstream_port
        self.requests = []
        """The path of each, and whether it asked for a websocket."""
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        starting = asyncio.start_server(self._relay, "127.0.0.1", 0, ssl=_self_signed(folder))
        self._server = asyncio.run_coroutine_threadsafe(starting, self._loop).result()
        self.origin = f"https://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        self.address = self.origin + PREFIX

    def stop(self):
        self._loop.call_soon_threadsafe(self._server.close)

    async def _relay(self, from_browser, to_browser):
        with suppress(OSError, asyncio.IncompleteReadError):
            request_line, *headers = (await from_browser.readuntil(b"\r\n\r\n")).decode("latin-1").strip().split("\r\n")
            method, path, version = request_line.split()
            is_websocket = "upgrade: websocket" in map(str.lower, headers)
            self.requests.append((path, is_websocket))
            if not path.startswith(f"{PREFIX}/"):
                to_browser.write(b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")
            else:
                headers = [header for header in headers if not header.lower().startswith("connection:")]
                headers += [f"Connection: {'Upgrade' if is_websocket else 'close'}", "X-Forwarded-Proto: https"]
                head = "\r\n".join([f"{method} {path.removeprefix(PREFIX)} {version}", *headers, "", ""])
                from_server, to_server = await asyncio.open_connection("127.0.0.1", self.upstream_port)
                to_server.write(head.encode("latin-1"))
                await asyncio.gather(_pipe(from_browser, to_server), _pipe(from_server, to_browser))
        to_browser.close()


async def _pipe(reader, writer):
    with suppress(OSError):
        while chunk := await reader.read(1 << 16):
            writer.write(chunk)
            await writer.drain()
    writer.close()


def _self_signed(folder):
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "1", "-subj", "/CN=127.0.0.1"]
    subprocess.run([*request, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    return context
