"""A long call's progress, as one line in a terminal or a notebook.

A thread draws the line, so its clock runs on through steps that report nothing. It appears once the call has taken
`DELAY_SECONDS`, and is erased at the end. Rich could draw it in a terminal, but in a notebook only with ipywidgets.
"""

import logging
import multiprocessing
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from html import escape
from typing import Any, TextIO

from datablame import progress, sklearn_output
from datablame.errors import one_line

DELAY_SECONDS = 2.0
"""A quicker call shows nothing, so the line never flickers."""
_REDRAW_SECONDS = 0.25
_GRACE_SECONDS = 3.0
"""Rough costs are often a few seconds out, so a step may overrun by this much and keep its title."""
_BAR_CELLS = 12


@dataclass(frozen=True)
class _Line:
    title: str
    fraction: float | None
    """None for a step that cannot report from inside."""
    times: str


class _Terminal:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._drawn_width = 0

    def draw(self, line: _Line) -> None:
        bar = ""
        if line.fraction is not None:
            bar = f"{'█' * round(line.fraction * _BAR_CELLS):░<{_BAR_CELLS}} {line.fraction:.0%}  "
        width = (os.get_terminal_size(self._stream.fileno()).columns or 80) - 1  # A line that wraps cannot be erased.
        figures = f"  {bar}{line.times}"
        text = (one_line(line.title)[: max(width - len(figures), 20)] + figures)[:width]
        self._write(f"\r{text:{min(self._drawn_width, width)}}")
        self._drawn_width = len(text)

    def erase(self) -> None:
        if self._drawn_width:
            self._write(f"\r{' ' * self._drawn_width}\r")
            self._drawn_width = 0

    def close(self) -> None:
        self.erase()

    def _write(self, text: str) -> None:
        with suppress(OSError):  # The work goes on when its terminal has gone.
            self._stream.write(text)
            self._stream.flush()


class _Notebook:
    def __init__(self) -> None:
        self._output: Any = None

    def draw(self, line: _Line) -> None:
        value = "" if line.fraction is None else f' value="{line.fraction:.3f}"'
        text = f"{line.title} ({line.times})"
        content = {"text/plain": text, "text/html": f"<progress{value}></progress> {escape(text)}"}
        if self._output is None:
            self._output = sys.modules["IPython.display"].display(content, raw=True, display_id=True)
        else:
            self._output.update(content, raw=True)

    def erase(self) -> None:
        """Other output has a place of its own, so the line can stay."""

    def close(self) -> None:
        if self._output is not None:
            self._output.update({"text/plain": "", "text/html": ""}, raw=True)


class _Display:
    """A listener that keeps the latest update, for the thread that draws it."""

    def __init__(self, screen: _Terminal | _Notebook) -> None:
        self._screen = screen
        self._start = time.monotonic()
        self._latest: tuple[progress.Update, float] | None = None
        self._titles = ["Working"]
        self._is_done = threading.Event()
        self._drawing = threading.Lock()

    def __call__(self, update: progress.Update) -> None:
        self._latest = (update, time.monotonic()) if update.fraction < 1 else None

    @contextmanager
    def running(self) -> Iterator[None]:
        thread, logger = threading.Thread(target=self._keep_drawing, daemon=True), logging.getLogger("datablame")
        thread.start()
        logger.addFilter(self._make_way)
        try:
            yield
        finally:
            self._is_done.set()
            logger.removeFilter(self._make_way)
            thread.join()
            self._screen.close()

    @contextmanager
    def titled(self, title: str) -> Iterator[None]:
        self._titles.append(title)
        self._latest = None
        try:
            yield
        finally:
            self._titles.pop()
            self._latest = None

    def _keep_drawing(self) -> None:
        self._is_done.wait(DELAY_SECONDS)
        while not self._is_done.is_set():
            with self._drawing, suppress(OSError):
                self._screen.draw(self._line())
            self._is_done.wait(_REDRAW_SECONDS)

    def _line(self) -> _Line:
        now, latest = time.monotonic(), self._latest
        minutes, seconds = divmod(int(now - self._start), 60)
        times = f"{minutes}:{seconds:02}"
        update, reported = latest or (progress.Update(self._titles[-1], 0, None), now)
        seconds_left = (update.seconds_left or 0) - (now - reported)
        # A step that cannot report does not say when it ends, so once overdue it gives way to the call's own title.
        if not update.fraction and seconds_left < -_GRACE_SECONDS - (update.seconds_left or 0):
            return _Line(self._titles[-1], fraction=None, times=times)
        if seconds_left >= 1:
            times += f", {progress.duration(seconds_left)} left"
        return _Line(update.stage, fraction=update.fraction or None, times=times)

    def _make_way(self, record: logging.LogRecord) -> bool:
        """Let a warning have its line to itself."""
        with self._drawing:
            self._screen.erase()
        return True


@contextmanager
def shown(title: str) -> Iterator[None]:
    """A public call, with its progress shown unless a front end listens to it. `title` stands in between steps.

    It runs under scikit-learn's default output, whatever the user has set.
    """
    listener = progress.current_listener()
    with sklearn_output.set_aside():
        if isinstance(listener, _Display):
            with listener.titled(title):
                yield
        elif listener is None and (screen := _find_screen()) is not None:
            display = _Display(screen)
            with display.titled(title), display.running(), progress.listening(display):
                yield
        else:
            yield


def _find_screen() -> _Terminal | _Notebook | None:
    """Only a program's main thread draws. Others, such as the dashboard's, would fight over the line."""
    is_main = threading.current_thread() is threading.main_thread() and multiprocessing.parent_process() is None
    if not is_main or os.environ.get("DATABLAME_PROGRESS") == "0":
        return None
    ipython = sys.modules.get("IPython")
    if ipython is not None and hasattr(ipython.get_ipython(), "kernel"):
        return _Notebook()
    return _Terminal(sys.stderr) if sys.stderr is not None and sys.stderr.isatty() else None
