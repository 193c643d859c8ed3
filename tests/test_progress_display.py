import inspect
import logging
import os
import sys
import threading
import time
from contextlib import suppress
from types import SimpleNamespace

import pytest

from datablame import Study, progress, progress_display
from datablame.progress_display import shown


@pytest.fixture(autouse=True)
def no_delay(monkeypatch):
    monkeypatch.setattr(progress_display, "DELAY_SECONDS", 0)
    monkeypatch.setattr(progress_display, "_REDRAW_SECONDS", 0.005)


class Terminal:
    """A pseudo-terminal, and all that has been written to it."""

    def __init__(self):
        self._reader, writer = os.openpty()
        os.set_blocking(self._reader, False)
        self.stream = os.fdopen(writer, "w", encoding="utf-8")
        self._received = b""

    def read(self):
        with suppress(BlockingIOError):
            while True:
                self._received += os.read(self._reader, 4096)
        return self._received.decode(errors="replace")

    def visible_lines(self):
        """What is left once each carriage return has done its overwriting."""
        lines = []
        for written in self.read().split("\n"):
            line = ""
            for part in written.split("\r"):
                line = part + line[len(part) :]
            lines.append(line.rstrip())
        return lines

    def close(self):
        self.stream.close()
        os.close(self._reader)


@pytest.fixture
def terminal():
    if sys.platform == "win32":
        pytest.skip("Windows has no pseudo-terminals.")
    opened = Terminal()
    yield opened
    opened.close()


def wait_for(text, read):
    deadline = time.monotonic() + 20
    while text not in read():
        assert time.monotonic() < deadline, read()
        time.sleep(0.005)


def test_a_terminal_shows_silent_and_reported_steps_and_keeps_only_warnings(terminal, monkeypatch):
    monkeypatch.setattr(sys, "stderr", terminal.stream)
    logger = logging.getLogger("datablame")
    monkeypatch.setattr(logger, "handlers", [logging.StreamHandler(terminal.stream)])
    threads = threading.active_count()
    with pytest.raises(KeyboardInterrupt), shown("Thinking"):
        wait_for("Thinking  0:0", terminal.read)
        progress.report("Retraining", 0.5, 600)
        wait_for("Retraining  ██████░░░░░░ 50%", terminal.read)
        wait_for("about 10 minutes left", terminal.read)
        logger.warning("Look out")
        with shown("An inner call " * 10):
            wait_for("An inner call", terminal.read)
        raise KeyboardInterrupt
    wait_for("\n", terminal.read)
    wait_for("True", lambda: str(terminal.visible_lines() == ["Look out", ""]))
    assert max(map(len, terminal.read().split("\r"))) < 80
    assert threading.active_count() <= threads


@pytest.mark.parametrize("reason", ["quick", "turned off", "front end", "other thread", "pipe"])
def test_nothing_is_shown(reason, terminal, monkeypatch, capsys):
    if reason != "pipe":
        monkeypatch.setattr(sys, "stderr", terminal.stream)
    if reason == "quick":
        monkeypatch.setattr(progress_display, "DELAY_SECONDS", 60)
    if reason == "turned off":
        monkeypatch.setenv("DATABLAME_PROGRESS", "0")
    updates = []

    @shown("Thinking")
    def work():
        progress.expect("Retraining", 600)
        time.sleep(0.1)

    with progress.listening(updates.append if reason == "front end" else None):
        if reason == "other thread":
            (thread := threading.Thread(target=work)).start()
            thread.join()
        else:
            work()
    assert (terminal.read(), *capsys.readouterr()) == ("", "", "")
    assert len(updates) == (reason == "front end")


def test_a_notebook_has_one_output_that_is_updated_and_then_emptied(monkeypatch):
    outputs = []

    def display(content, **_):
        outputs.append(versions := [content["text/html"]])
        return SimpleNamespace(update=lambda content, **_: versions.append(content["text/html"]))

    monkeypatch.setitem(sys.modules, "IPython", SimpleNamespace(get_ipython=lambda: SimpleNamespace(kernel=1)))
    monkeypatch.setitem(sys.modules, "IPython.display", SimpleNamespace(display=display))
    with shown("Thinking"):
        wait_for("<progress></progress> Thinking", lambda: str(outputs))
        progress.report("a < b", 0.25, 600)
        wait_for('<progress value="0.250"></progress> a &lt; b', lambda: str(outputs))
    assert len(outputs) == 1
    assert outputs[0][-1] == ""


def test_every_public_call_of_a_study_shows_progress():
    members = {name: getattr(member, "fget", member) for name, member in inspect.getmembers(Study) if name[0] != "_"}
    # `show` may wait for good, so only its steps are shown.
    assert [name for name, member in members.items() if not hasattr(member, "__wrapped__")] == ["show"]
