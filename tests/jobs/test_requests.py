import pytest
from sklearn.svm import SVR

from datablame import Study, progress
from datablame.context import kept_studies
from datablame.context.study_context import StudyContext
from datablame.jobs import requests
from datablame.jobs.tasks import Slot, StudyTask
from tests import examples, small_networks


def job_of(**arguments):
    return StudyTask("0" * 16, requests.InfluenceRequest(**arguments), Slot("key", b"secret")).job


def test_targets_share_a_job_only_if_they_share_its_retrained_models():
    assert job_of(method="loo", targets=[0]) == job_of(method="loo", targets=[1], joint=True)
    assert job_of(method="tracin", targets=[0]) != job_of(method="tracin", targets=[1])


@pytest.mark.parametrize(
    "question",
    [
        requests.InfluenceRequest(method="loo"),
        requests.SelfInfluenceRequest(method="downsampling"),
        requests.WhatIfRequest(drop=[0]),
        requests.LabelIssuesRequest(),
    ],
    ids=lambda question: type(question).__name__,
)
def test_a_stop_is_not_taken_for_a_failure_of_the_model(question):
    train, test = examples.problem("numbers")
    context = Study(SVR().fit(*train), train, test)._context
    requests.MetricsRequest().run(context)

    def stop(update):
        raise progress.Stopped(update)

    with progress.listening(stop), pytest.raises(progress.Stopped):
        question.run(context)


@pytest.mark.parametrize(
    "ask",
    [
        lambda old: requests.DiffRequest(old=old),
        lambda old: requests.OverviewRequest(),
        lambda old: requests.WhatIfRequest(drop=[0]),
        lambda old: requests.LabelIssuesRequest(),
        lambda old: requests.SelfInfluenceRequest(),
    ],
    ids=["diff", "overview", "what if", "labels", "self-influence"],
)
def test_an_answer_travels_from_a_worker_without_a_study_in_it(ask, monkeypatch):
    train, test = examples.frames(2, rows=80, tests=40)
    context, old = (Study(None, rows, test, label="y")._context for rows in (train, train[:70]))
    answer, slot = ask(kept_studies.add(old.definition)).run(context), Slot("key", b"secret")
    monkeypatch.setattr(StudyContext, "__reduce_ex__", None, raising=False)
    slot.put(answer, context)
    assert repr(slot.get(context)) == repr(answer)


def test_opening_a_networks_study_embeds_its_rows_so_that_stating_a_cost_does_no_work():
    study, stages = small_networks.fitted(3)[-1], []
    with progress.listening(lambda update: stages.append(update.stage)):
        study.influence("influence-function")
        assert "Embedding the rows" not in stages
        requests.MetricsRequest().run(study._context)
        assert "Embedding the rows" in stages
        stages.clear()
        assert requests.InfluenceRequest(method="newton-step").seconds(study._context) > 0
    assert not stages
