import pytest
from sklearn.svm import SVR

from datablame import Study, progress
from datablame.jobs import requests
from datablame.jobs.tasks import StudyTask
from tests import examples


def job_of(**arguments):
    return StudyTask("0" * 16, requests.InfluenceRequest(**arguments)).job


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
