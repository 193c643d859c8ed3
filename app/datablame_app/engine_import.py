"""Loading the engine once, from whichever thread wants it first.

Two threads that import the same large packages can each be handed a half-built module.
"""

import threading
from importlib import import_module

_lock = threading.Lock()
_loaded = threading.Event()


def wait() -> None:
    with _lock:
        import_module("datablame._service")
    _loaded.set()


def is_loaded() -> bool:
    return _loaded.is_set()


def start_in_background() -> None:
    """While the browser fetches the page. What Streamlit needs for the first screen is loaded before."""
    for name in ("numpy", "PIL.Image"):
        import_module(name)
    threading.Thread(target=_warm_up, daemon=True).start()


def _warm_up() -> None:
    wait()
    from datablame._service import Job

    Job.warm_up()
