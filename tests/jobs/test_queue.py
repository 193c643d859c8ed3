"""Real worker processes."""

import os
import time
from functools import partial

import numpy as np
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import SVR

from datablame import Study, progress
from datablame._service import Job, OpenStudy, cache
from datablame.context import kept_studies
from datablame.context.study_context import StudyContext
from datablame.jobs import status
from datablame.jobs.queue import Queue
from datablame.jobs.requests import InfluenceRequest, MetricsRequest
from datablame.jobs.tasks import StudyTask
from datablame.store.digest import digest
from tests import examples, processes
from tests.oracles import refits


@pytest.fixture
def queue():
    queue = Queue()
    yield queue
    queue.close()


def loo_task(rows, **arguments):
    train, test = examples.problem("numbers", rows=rows)
    model = make_pipeline(FunctionTransformer(lambda x: 2 * x), SVR()).fit(*train)
    return StudyTask(
        kept_studies.add(Study(model, train, test)._context.definition), InfluenceRequest(method="loo", **arguments)
    )


def wait_until(job, reached):
    deadline = time.monotonic() + 90
    while not reached(current := status.read(job)):
        assert time.monotonic() < deadline, current
        time.sleep(0.05)
    return current


def test_a_job_with_a_local_function_leaves_its_result_in_the_cache(queue):
    task, updates = loo_task(20), []
    assert queue.submit(task).pid == queue.submit(task).pid
    assert wait_until(task.job, lambda current: not current.is_active).state == "done"
    with progress.listening(updates.append):
        scores = task.request.run(StudyContext(kept_studies.load(task.study_id)))
    assert updates == []
    doubled = [(2 * x, y) for x, y in examples.problem("numbers", rows=20)]
    np.testing.assert_allclose(scores.values, refits.leave_one_out(SVR(), *doubled), atol=1e-12)


def test_a_finished_job_whose_work_was_cleared_goes_to_a_worker_again(monkeypatch):
    task = loo_task(30)
    job = Job(OpenStudy.load(task.study_id), task.request)
    monkeypatch.setattr("datablame._service.job.QUICK_SECONDS", 0)
    monkeypatch.setattr(job, "start", lambda: "in a worker")
    status.write(status.Status(job.id, "done", task_digest=digest(task), cache_generation=cache.generation()))
    cache.clear()
    assert job.result() == "in a worker"


def test_progress_has_time_left_and_cancel_leaves_no_process(queue):
    task = loo_task(1500)
    queue.submit(task)
    running = wait_until(task.job, lambda current: current.fraction > 0)
    family = [status.process_of(running), *status.process_of(running).children(recursive=True)]
    assert running.seconds_left > 0
    Queue().cancel(task.job)  # As a restarted server would.
    assert status.read(task.job).state == "cancelled"
    assert processes.survivors(family) == []


def test_a_killed_worker_does_not_hang_at_running(queue):
    task = loo_task(1500)
    status.kill_tree(status.process_of(queue.submit(task)))
    assert "stopped unexpectedly" in wait_until(task.job, lambda current: not current.is_active).message


@pytest.mark.slow
def test_a_worker_past_its_memory_is_ended_and_the_next_job_runs(queue, monkeypatch):
    monkeypatch.setenv("DATABLAME_JOB_MB", "600")
    test_process = os.getpid()

    def greedy(x):
        if os.getpid() != test_process:
            held = np.ones(100_000_000)
            time.sleep(60 * held[0])
        return x

    train, test = examples.problem("numbers")
    model = make_pipeline(FunctionTransformer(greedy), SVR()).fit(*train)
    tasks = StudyTask(kept_studies.add(Study(model, train, test)._context.definition), MetricsRequest()), loo_task(20)
    ends = [wait_until(queue.submit(task).job, lambda current: not current.is_active) for task in tasks]
    assert [end.state for end in ends] == ["failed", "done"]
    assert "ran out of memory" in ends[0].message


def test_a_dry_run_that_crashes_or_hangs_ends_only_its_worker(queue):
    assert queue.dry_run(os.abort, 60, 2e9).state == "failed"
    assert queue.dry_run(partial(time.sleep, 600), 0.5, 2e9).state == "cancelled"


def test_a_users_error_comes_back_as_its_sentence(queue):
    task = loo_task(20, targets=[77])
    queue.submit(task)
    assert wait_until(task.job, lambda current: not current.is_active).message.startswith("There is no row 77")
