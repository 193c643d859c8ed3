"""Real worker processes."""

import os
import sys
import time
from functools import partial

import numpy as np
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import SVR

from datablame import Study, progress
from datablame.context import kept_studies
from datablame.jobs import status
from datablame.jobs.queue import Queue
from datablame.jobs.tasks import Call
from tests import made
from tests.oracles import refits


@pytest.fixture
def queue():
    queue = Queue()
    yield queue
    queue.close()


def call_of(rows, **arguments):
    train, test = made.problem("numbers", rows=rows)
    model = make_pipeline(FunctionTransformer(lambda x: 2 * x), SVR()).fit(*train)
    return Call(
        kept_studies.add(Study(model, train, test)._context.definition), "influence", {"method": "loo", **arguments}
    )


def wait_until(job, reached):
    deadline = time.monotonic() + 90
    while not reached(current := status.read(job)):
        assert time.monotonic() < deadline, current
        time.sleep(0.05)
    return current


def test_a_job_with_a_local_function_leaves_its_result_in_the_cache(queue):
    call, updates = call_of(20), []
    assert queue.submit(call).pid == queue.submit(call).pid
    assert wait_until(call.job, lambda current: not current.is_active).state == "done"
    with progress.listening(updates.append):
        scores = call.on(Study._of(kept_studies.load(call.study_id)))
    assert updates == []
    doubled = [(2 * x, y) for x, y in made.problem("numbers", rows=20)]
    np.testing.assert_allclose(scores.values, refits.leave_one_out(SVR(), *doubled), atol=1e-12)


def test_progress_has_time_left_and_cancel_leaves_no_process(queue):
    call = call_of(1500)
    queue.submit(call)
    running = wait_until(call.job, lambda current: current.fraction > 0)
    family = [status.process_of(running), *status.process_of(running).children(recursive=True)]
    assert running.seconds_left > 0
    Queue().cancel(call.job)  # As a restarted server would.
    assert status.read(call.job).state == "cancelled"
    assert made.survivors(family) == []


def test_a_killed_worker_does_not_hang_at_running(queue):
    call = call_of(1500)
    status.kill_tree(status.process_of(queue.submit(call)))
    assert "stopped unexpectedly" in wait_until(call.job, lambda current: not current.is_active).message


def test_a_worker_past_its_memory_is_ended_and_the_next_job_runs(queue, monkeypatch):
    monkeypatch.setenv("DATABLAME_JOB_MB", "600")

    def greedy(x):
        if "worker" in sys.argv[0]:
            held = np.ones(100_000_000)
            time.sleep(60 * held[0])
        return x

    train, test = made.problem("numbers")
    model = make_pipeline(FunctionTransformer(greedy), SVR()).fit(*train)
    calls = Call(kept_studies.add(Study(model, train, test)._context.definition), "metrics"), call_of(20)
    ends = [wait_until(queue.submit(call).job, lambda current: not current.is_active) for call in calls]
    assert [end.state for end in ends] == ["failed", "done"]
    assert "ran out of memory" in ends[0].message


def test_a_trial_that_crashes_or_hangs_ends_only_its_worker(queue):
    assert queue.attempt(os.abort, 60, 2e9).state == "failed"
    assert queue.attempt(partial(time.sleep, 600), 0.5, 2e9).state == "cancelled"


def test_a_users_error_comes_back_as_its_sentence(queue):
    call = call_of(20, targets=[77])
    queue.submit(call)
    assert wait_until(call.job, lambda current: not current.is_active).message.startswith("There is no row 77")
