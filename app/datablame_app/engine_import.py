"""Loading the engine once, from whichever thread wants it first.

Two threads that import the same large packages can each be handed a half-built module.
"""

import threading
from importlib import import_module

_lock = threading.Lock()
_wanted = threading.Event()
_loaded = threading.Event()
_FIRST_SCREEN_SECONDS = 4


def wait() -> None:
    _wanted.set()
    with _lock:
        import_module("datablame._service")
    _loaded.set()


def is_loaded() -> bool:
    return _loaded.is_set()


def start_in_background(*, at_once: bool) -> None:
    """Loading slows the server, so unless `at_once` it waits for the first screen, or a few seconds if none is drawn.

    What Streamlit needs for that screen is loaded before.
    """
    if at_once:
        _wanted.set()
    for name in ("numpy", "PIL.Image"):
        import_module(name)
    threading.Thread(target=_warm_up, daemon=True).start()


def _warm_up() -> None:
    _wanted.wait(_FIRST_SCREEN_SECONDS)
    wait()
    from datablame._service import Job

    Job.warm_up()
