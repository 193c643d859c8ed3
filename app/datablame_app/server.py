"""Starting Streamlit with settings that suit private data."""

import os
import socket
import sys
import threading
import time
import webbrowser
from contextlib import suppress
from pathlib import Path

from datablame import OptionError
from datablame_app import loading, resources

HOST = "127.0.0.1"
MAX_UPLOAD_MB = 2000
_USUAL_PORTS = range(8501, 8600)


def serve(port: int | None, browser: bool, attached: bool) -> None:
    from streamlit.web import bootstrap

    port = _free_port(port)
    settings = {
        "server_address": HOST,
        "server_port": port,
        "server_allowedHosts": [HOST, "localhost"],
        "server_headless": True,
        "server_showEmailPrompt": False,
        "server_maxUploadSize": MAX_UPLOAD_MB,
        "server_fileWatcherType": "none",
        "browser_gatherUsageStats": False,
        "client_toolbarMode": "viewer",
        "client_showErrorDetails": "none",
        "client_showErrorLinks": False,
        "runner_magicEnabled": False,
        "logger_hideWelcomeMessage": True,
        "global_developmentMode": False,
        "theme_base": str(resources.folder("assets") / "theme.toml"),
    }
    loading.in_background()
    threading.Thread(target=_welcome, args=(port, browser), daemon=True).start()
    if attached:
        threading.Thread(target=_leave_with_parent, daemon=True).start()
    bootstrap.load_config_options(settings)
    bootstrap.run(str(Path(__file__).with_name("main.py")), False, [], settings)


def _free_port(wanted: int | None) -> int:
    for port in _USUAL_PORTS if wanted is None else [wanted]:
        with suppress(OSError), socket.create_server((HOST, port)):
            return port
    raise OptionError(f"Port {wanted or _USUAL_PORTS[0]} is taken; choose another with --port.")


def _welcome(port: int, browser: bool) -> None:
    while True:
        with suppress(OSError), socket.create_connection((HOST, port), timeout=1):
            break
        time.sleep(0.05)
    print(f"datablame is at http://{HOST}:{port} (Ctrl-C stops it)", flush=True)
    if browser:
        webbrowser.open(f"http://{HOST}:{port}")


def _leave_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)
