"""Real processes that are killed, interrupted, short of disk, or two at once."""

import resource
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import numpy as np
import pandas as pd
import psutil
import pytest
import skops.io
from sklearn.svm import SVR

from datablame import StorageError, Study
from datablame import _service as service
from datablame.jobs.requests import SelfInfluenceRequest
from tests import examples, processes
from tests.oracles import refits


@pytest.fixture
def explain(tmp_path):
    def start(rows, out):
        (x, y), _ = examples.problem("numbers", rows=rows)
        if not (tmp_path / "model.skops").exists():
            skops.io.dump(SVR().fit(x, y), tmp_path / "model.skops")
            for name, frame in zip(("train", "test"), examples.frames("numbers", rows=rows), strict=True):
                frame.to_parquet(tmp_path / f"{name}.parquet")
        line = f"explain train.parquet --test test.parquet --label y --model model.skops --method loo --out {out}"
        command = [sys.executable, "-m", "datablame_app", *line.split()]
        return psutil.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True, preexec_fn=processes.hear_ctrl_c)

    return start


@contextmanager
def room_for(most_bytes):
    """The system refuses writes past this size, as it does on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize(("sent", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
@pytest.mark.slow
def test_a_stopped_command_leaves_no_process_and_no_half_file(explain, sent, status, tmp_path, monkeypatch):
    monkeypatch.setenv("DATABLAME_WORKERS", "2")
    command = explain(900, "scores.csv")
    while len(workers := command.children()) < 3:
        assert command.poll() is None, command.stderr.read()
        time.sleep(0.1)
    time.sleep(1)
    command.send_signal(sent)
    assert command.wait(60) == status
    assert processes.survivors(workers) == []
    assert not (tmp_path / "scores.csv").exists()


@pytest.mark.slow
def test_two_commands_on_one_study_both_give_the_right_scores(explain, tmp_path):
    assert [command.wait(120) for command in (explain(150, "a.csv"), explain(150, "b.csv"))] == [0, 0]
    expected = refits.leave_one_out(SVR(), *examples.problem("numbers", rows=150)).mean(axis=0)
    for name in ("a.csv", "b.csv"):
        np.testing.assert_allclose(pd.read_csv(tmp_path / name)["score"], expected, atol=1e-10)


def test_a_writer_that_is_killed_leaves_the_old_file(tmp_path):
    code = (
        "import os, sys; from pathlib import Path; from datablame.store.atomic_files import atomic_write\n"
        "with atomic_write(Path(sys.argv[1])) as stream:\n"
        "    stream.write(bytes(100_000)); stream.flush(); os.kill(os.getpid(), 9)"
    )
    (tmp_path / "study").write_text("whole")
    assert subprocess.run([sys.executable, "-c", code, tmp_path / "study"]).returncode == -9
    assert (tmp_path / "study").read_text() == "whole"


def test_a_full_disk_loses_no_study_or_decision_and_answers_still_come():
    path = examples.SAMPLES / "penguins.csv"
    opened = service.OpenStudy.load(service.Draft.from_files("Penguins", path, label="species").keep())
    study = Study.open(opened.path)
    review = service.Review(opened)
    review.decide([0], "drop")
    with room_for(1000):
        scores = SelfInfluenceRequest().run(opened.context).values
        opened.save_derived_parts()
        for write in (
            lambda: review.decide([1], "drop"),
            lambda: study.save(opened.path),
            lambda: service.Draft.from_files("Another", path, label="island").keep(),
        ):
            with pytest.raises(StorageError, match="space"):
                write()
    again = Study.open(opened.path)
    assert again.decisions()["action"].to_dict() == {0: "drop"}
    assert [listing.title for listing in service.list_studies()] == ["Penguins"]
    np.testing.assert_allclose(again.self_influence().values, scores)
