"""Loading the engine once, from whichever thread wants it first.

Two threads that import the same large packages can each be handed a half-built module.
"""

import gc
import threading
import time
from importlib import import_module

_lock = threading.Lock()
_wanted = threading.Event()
_loaded = threading.Event()
_FIRST_SCREEN_SECONDS = 4
_PAINTING_SECONDS = 0.5
"""The longest wait for a first screen, and then the time that the browser takes to fetch what it shows."""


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
    _lock.acquire()
    threading.Thread(target=_warm_up, args=(0 if at_once else _PAINTING_SECONDS,), daemon=True).start()


def _warm_up(painting_seconds: float) -> None:
    """It starts with the lock held, so that no page loads the engine while the browser still needs the server."""
    _wanted.wait(_FIRST_SCREEN_SECONDS)
    time.sleep(painting_seconds)
    _lock.release()
    try:
        wait()
        from datablame._service import Job

        Job.warm_up()
    finally:
        # The server turned the collector off. Modules are never garbage, and searching them would stall a click.
        gc.freeze()
        gc.enable()
