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

from datablame import Study, TrustError, progress
from datablame._service import Job, OpenStudy
from datablame._service.memo import Memo
from datablame.context import kept_studies
from datablame.context.study_context import StudyContext
from datablame.jobs import status
from datablame.jobs.queue import Queue
from datablame.jobs.requests import InfluenceRequest, MetricsRequest, request_for
from datablame.jobs.tasks import Slot, StudyTask
from datablame.remarks import Remark, Remedy
from tests import examples, processes
from tests.oracles import refits


@pytest.fixture
def queue():
    queue = Queue()
    yield queue
    queue.close()


SLOT = Slot("key", b"secret")


def loo_task(rows, **arguments):
    train, test = examples.problem("numbers", rows=rows)
    model = make_pipeline(FunctionTransformer(lambda x: 2 * x), SVR()).fit(*train)
    study_id = kept_studies.add(Study(model, train, test)._context.definition)
    return StudyTask(study_id, InfluenceRequest(method="loo", **arguments), SLOT)


def wait_until(job, reached):
    deadline = time.monotonic() + 90
    while not reached(current := status.read(job)):
        assert time.monotonic() < deadline, current
        time.sleep(0.05)
    return current


def test_a_workers_answer_is_served_and_the_server_does_not_compute_it(queue, monkeypatch):
    task = loo_task(20, joint=True)
    study = OpenStudy.load(task.study_id)
    monkeypatch.setattr("datablame._service.job.SERVER_QUEUE", queue)
    job = Job(study, task.request)
    assert job.result().pid == job.start().pid
    assert wait_until(job.id, lambda current: not current.is_active).state == "done"
    monkeypatch.setattr(InfluenceRequest, "run", None)
    scores = job.result()
    doubled = [(2 * x, y) for x, y in examples.problem("numbers", rows=20)]
    expected = refits.leave_one_out(SVR(), *doubled)
    np.testing.assert_allclose(scores.values[0], expected.mean(axis=0), atol=1e-12)
    np.testing.assert_allclose(scores.ranking(1), expected[1], atol=1e-12)  # This calls back into the study.
    assert scores._rows.__self__ is study.data.train

    study.memo = Memo()
    assert Job(study, task.request).result().method == "loo"


@pytest.mark.parametrize("megabytes", ["100", "0"])
def test_only_a_signed_answer_is_unpickled(megabytes, monkeypatch, tmp_path):
    class Planted:
        def __reduce__(self):
            return os.mkdir, (tmp_path / "ran",)

    monkeypatch.setenv("DATABLAME_CACHE_MB", megabytes)
    context = StudyContext(kept_studies.load(loo_task(20).study_id))
    Slot(SLOT.key, b"a guess").put(Planted(), context)
    with pytest.raises(KeyError):
        SLOT.get(context)
    assert not (tmp_path / "ran").exists()
    SLOT.put([Remark.note("method", "Now ", Remedy("refits", 0))], context)
    assert SLOT.get(context)[0].remedy == Remedy("refits", 0)


def test_a_step_of_unknown_length_goes_to_a_worker_and_brief_ones_do_not(monkeypatch):
    study = OpenStudy.load(loo_task(20).study_id)
    study.is_model_safe = True
    monkeypatch.setattr(Job, "start", lambda job: "in a worker")
    brief = request_for(lambda context, count: sum(progress.track(range(count), "Adding")))
    assert Job(study, brief(5)).result() == 10
    assert Job(study, request_for(lambda context: progress.expect("Fitting"))()).result() == "in a worker"
    slow = request_for(lambda context: [time.sleep(0.1) for _ in progress.track(range(20), "Waiting")])
    assert Job(study, slow()).result() == "in a worker"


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
    assert "stopped unexpectedly" in wait_until(task.job, lambda current: not current.is_active).failure.args[0]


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
    study_id = kept_studies.add(Study(model, train, test)._context.definition)
    tasks = StudyTask(study_id, MetricsRequest(), SLOT), loo_task(20)
    ends = [wait_until(queue.submit(task).job, lambda current: not current.is_active) for task in tasks]
    assert [end.state for end in ends] == ["failed", "done"]
    assert "ran out of memory" in str(ends[0].failure)


def test_a_dry_run_that_crashes_or_hangs_ends_only_its_worker(queue):
    assert queue.dry_run(os.abort, 60, 2e9).state == "failed"
    assert queue.dry_run(partial(time.sleep, 600), 0.5, 2e9).state == "cancelled"


def refuse():
    raise TrustError("This may run code; ", Remedy("trust", True), ".")


def test_an_error_comes_back_with_its_class_and_parts(queue, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(sys.path))
    failure = queue.dry_run(refuse, 60, 2e9).failure
    assert (type(failure), failure.parts) == (TrustError, ("This may run code; ", Remedy("trust", True), "."))
