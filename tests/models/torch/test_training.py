"""A refit learns about what the user's network did, or is refused."""

import numpy as np
import pytest
import torch
from sklearn.datasets import load_wine
from sklearn.preprocessing import scale
from torch import nn

from datablame import ModelError, Recipe, Study
from tests.models.torch.test_architectures import Custom
from tests.oracles import nets

X, Y = load_wine(return_X_y=True)
TRAIN, TEST = ((scale(X)[start::2], Y[start::2]) for start in (0, 1))
ADAM = Recipe("adam", lr=0.01, epochs=15, batch_size=32)


def accuracy(net):
    return (net(torch.tensor(TEST[0]).float()).argmax(1).numpy() == TEST[1]).mean()


@pytest.fixture(scope="module")
def trained():
    return nets.fit(nets.mlp(13, 3), *TRAIN)[0]


def test_the_model_of_a_corrected_study_is_the_retrained_one(trained):
    corrected = Study(trained, TRAIN, TEST, recipe=ADAM).corrected(drop=np.flatnonzero(TRAIN[1] == 1)[1:])
    predictions = corrected.predictions()
    assert accuracy(corrected.model) == (predictions["predicted"] == predictions["label"]).mean() < accuracy(trained)


@pytest.mark.parametrize(
    "call",
    [
        lambda m, x: m.net(x) if m.training else m.net(x).softmax(1),
        lambda m, x: (x, m.net(x)) if m.training else m.net(x),
    ],
)
def test_a_network_that_returns_something_else_in_training_is_retrained_on_its_predictions(trained, call):
    assert accuracy(Study(Custom(call, net=trained), TRAIN, TEST, recipe=ADAM, refit=True).model) > 0.9


def test_where_sgd_learns_nothing_the_default_recipe_is_adam(trained):
    """One sharp direction forces a rate at which the other weights stand still."""
    net = Custom(lambda m, x: m.net(x) + 1000 * m.shift, net=trained, shift=nn.Parameter(torch.zeros(3)))
    assert accuracy(Study(net, TRAIN, TEST, refit=True).model) > 0.9


def test_no_verdict_comes_from_a_refit_that_learns_nothing(trained):
    study = Study(trained, TRAIN, TEST, recipe=Recipe("adam", lr=1e-5, epochs=2))
    with pytest.raises(ModelError, match="learns next to nothing"):
        study.what_if(drop=[0])
    assert study.overview()["gain"].isna().all()
