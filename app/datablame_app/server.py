"""Starting Streamlit with settings that suit private data."""

import errno
import gc
import os
import secrets
import socket
import sys
import threading
import time
import webbrowser
from contextlib import suppress
from pathlib import Path
from typing import IO
from urllib.parse import quote

from datablame import OptionError, child_processes
from datablame_app import access_token, engine_import, resources

LOOPBACK = "127.0.0.1"
MAX_UPLOAD_MB = 2000
MAX_SHARED_UPLOAD_MB = 500
_MIN_TOKEN_LENGTH = 12
_USUAL_PORTS = range(8501, 8600)
_SWITCH_SECONDS = 0.0005
"""The thread that sends a page waits this long for the one that draws it, several times for each element."""


def serve(host: str, port: int | None, *, browser: bool, attached: bool) -> None:
    """An `attached` server belongs to the Python process that started it."""
    if attached:
        threading.Thread(target=_leave_with_parent, args=(child_processes.pipe_from_parent(),), daemon=True).start()
    gc.disable()  # Until the engine is loaded. Imports make many objects and little garbage.
    sys.setswitchinterval(_SWITCH_SECONDS)
    for name in [name for name in os.environ if name.startswith("STREAMLIT_")]:
        del os.environ[name]
    import streamlit as st
    import streamlit.config
    from starlette.middleware import Middleware

    # Those variables, and the files in any `.streamlit` folder, are other apps' settings. One can switch off the check
    # of a request's origin, so none is read. Streamlit has no option for that.
    streamlit.config.get_config_files = lambda file_name: []

    token = "" if attached else os.environ.get(access_token.VARIABLE, "")
    if token and len(token) < _MIN_TOKEN_LENGTH:
        raise OptionError(f"{access_token.VARIABLE} is too easy to guess; use at least {_MIN_TOKEN_LENGTH} characters.")
    if host not in (LOOPBACK, "localhost", "::1"):
        token = token or secrets.token_urlsafe(18)
    os.environ[access_token.VARIABLE] = token
    port = _free_port(host, port)
    settings = {
        "server.address": host,
        "server.port": port,
        # Without a token, this keeps other websites from reaching the server through a name of their own.
        "server.allowedHosts": [] if token else [host, LOOPBACK, "localhost"],
        "server.headless": True,
        "server.showEmailPrompt": False,
        "server.maxUploadSize": MAX_SHARED_UPLOAD_MB if token else MAX_UPLOAD_MB,
        "server.fileWatcherType": "none",
        "browser.gatherUsageStats": False,
        "client.toolbarMode": "viewer",
        "client.showErrorDetails": "none",
        "client.showErrorLinks": False,
        "runner.magicEnabled": False,
        "runner.postScriptGC": False,  # With the numerical libraries loaded, it adds tenths of a second to each click.
        "logger.hideWelcomeMessage": True,
        "global.developmentMode": False,
        "theme.base": str(resources.folder("assets") / "theme.toml"),
    }
    engine_import.start_in_background(at_once=attached)
    threading.Thread(target=_announce, args=(host, port, token, browser), daemon=True).start()
    middleware = [Middleware(access_token.TokenMiddleware, token)] if token else []
    _skip_search_for_components()
    app = st.App(Path(__file__).with_name("main.py"), middleware=middleware)
    with suppress(KeyboardInterrupt):
        app.run(config=settings)


def _skip_search_for_components() -> None:
    """Streamlit would read the metadata of every installed package, and the pages use none of their components."""
    with suppress(ImportError):
        from streamlit.components.v2.component_manager import BidiComponentManager

        BidiComponentManager.discover_and_register_components = lambda *_, **__: None  # type: ignore[method-assign]


def _free_port(host: str, wanted: int | None) -> int:
    for port in _USUAL_PORTS if wanted is None else [wanted]:
        try:
            socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
            return port
        except OSError as error:
            if error.errno not in (errno.EADDRINUSE, errno.EACCES):
                raise OptionError(f"{host} is not an address of this computer; choose another with --host.") from None
    raise OptionError(f"Port {wanted or _USUAL_PORTS[0]} is taken; choose another with --port.")


def _announce(host: str, port: int, token: str, browser: bool) -> None:
    local_host = {"0.0.0.0": LOOPBACK, "::": "::1"}.get(host, host)
    while True:
        with suppress(OSError), socket.create_connection((local_host, port), timeout=1):
            break
        time.sleep(0.05)
    address = f"http://[{local_host}]:{port}" if ":" in local_host else f"http://{local_host}:{port}"
    if token:
        address += f"/?token={quote(token)}"
    print(f"datablame is at {address} (Ctrl-C stops it)", flush=True)
    if local_host != host:
        print("Others reach it by this computer's name, with the same token.", flush=True)
    if browser:
        webbrowser.open(address)


def _leave_with_parent(pipe: IO[bytes]) -> None:
    os.read(pipe.fileno(), 1)
    os._exit(0)
