"""Starting the dashboard beside a notebook or a script."""

import os
import socket
import subprocess
import sys
import time
import webbrowser
from contextlib import suppress
from dataclasses import dataclass

from datablame import child_processes
from datablame.context import kept_studies
from datablame.context.definition import StudyDefinition
from datablame.errors import OptionError
from datablame.progress_display import shown
from datablame.store.folders import studies_folder

HOST = "127.0.0.1"
_START_SECONDS = 60
"""A first start compiles its libraries, which takes far longer than later ones."""


@dataclass(frozen=True)
class _Server:
    process: subprocess.Popen[bytes]
    port: int


_servers: dict[str, _Server] = {}


def show(definition: StudyDefinition, port: int | None, browser: bool, wait: bool | None) -> str:
    with shown("Saving the study"):
        study_id = kept_studies.add(definition)
    server = _servers.get(str(studies_folder()))
    if server is None or server.process.poll() is not None or port not in (None, server.port):
        server = _servers[str(studies_folder())] = _start(port)
    address = f"http://{HOST}:{server.port}/overview?study={study_id}"
    if browser:
        webbrowser.open(address)
    if wait is None:
        wait = not _is_interactive()
    if wait:
        print(f"datablame is at {address} (Ctrl-C stops it)", flush=True)
        with suppress(KeyboardInterrupt):
            while server.process.poll() is None:  # On Windows, `wait` does not hear Ctrl-C.
                time.sleep(0.2)
        server.process.terminate()
    return address


@shown("Starting the dashboard")
def _start(port: int | None) -> _Server:
    try:
        with socket.create_server((HOST, port or 0)) as probe:
            port = int(probe.getsockname()[1])
    except (OSError, OverflowError):
        raise OptionError(f"Port {port} is taken or not allowed; choose another, or leave it out.") from None
    # The caller's import path goes along, so that a model can find the caller's own modules. The server ends
    # when its standard input closes, which is when this process does.
    process = child_processes.start(
        ["-m", "datablame_app", "--port", str(port), "--no-browser", "--attached"],
        os.environ | {"PYTHONPATH": os.pathsep.join(entry or os.curdir for entry in sys.path)},
        quiet=True,
    )
    deadline = time.monotonic() + _START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(OSError), socket.create_connection((HOST, port), timeout=1):
            return _Server(process, port)
        time.sleep(0.1)
    process.kill()
    raise OptionError("The dashboard did not start; run `datablame` in a terminal to see why.")


def _is_interactive() -> bool:
    shell = sys.modules.get("IPython")
    return hasattr(sys, "ps1") or "marimo" in sys.modules or (shell is not None and shell.get_ipython() is not None)
