"""A refit learns about what the user's network did, or is refused."""

import numpy as np
import pytest
import torch
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.preprocessing import scale
from torch import nn

from datablame import ImageInput, ModelError, Recipe, Study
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


def test_a_recipe_for_fine_tuning_gives_way_and_says_so(trained):
    study = Study(trained, TRAIN, TEST, recipe=Recipe("adam", lr=1e-5, epochs=2))
    outcome, corrected = study.what_if(drop=[0]), study.corrected(drop=[0])
    assert outcome.attrs["gain"].accuracy_before > 0.9 and accuracy(corrected.model) > 0.9
    for warnings in (outcome.attrs["warnings"], corrected.warnings):
        assert "your recipe learns next to nothing" in " ".join(warnings)


def test_no_verdict_comes_from_refits_that_learn_nothing():
    """Its dead units wake only at the weights that it was given."""
    first = nn.Linear(13, 13, bias=False)
    first.weight.data = 1000 * torch.eye(13)
    net = Custom(lambda m, x: m.out((m.first(x) - 100).relu() / 1000), first=first, out=nn.Linear(13, 3))
    study = Study(nets.fit(net, *TRAIN)[0], TRAIN, TEST)
    with pytest.raises(ModelError, match="learns next to nothing"):
        study.what_if(drop=[0])
    assert study.overview()["gain"].isna().all()


@pytest.mark.parametrize("read", [lambda x: x, lambda x: x[:, :-1], lambda x: nn.functional.pad(x, (1, 0))])
def test_the_audit_does_not_depend_on_how_tokens_are_numbered(read):
    random = np.random.default_rng(0)
    labels = np.arange(200) % 2
    tokens = 2 * random.integers(20, size=(200, 6)) + labels[:, None]
    labels[100:106] ^= 1
    net = Custom(lambda m, x: m.bag(read(x)), bag=nn.EmbeddingBag(40, 2))
    for numbers in (np.arange(40), random.permutation(40)):
        assert set(Study(net, (numbers[tokens], labels)).label_issues().nlargest(6, "score").index) == set(
            range(100, 106)
        )


def test_default_self_influence_is_nearer_to_retraining_than_traks():
    x, y = load_breast_cancer(return_X_y=True)
    rows = scale(x)[:300], y[:300]
    study = Study(nets.fit(nets.mlp(30, 2), *rows)[0], rows, recipe=ADAM)
    retrained = study.self_influence("downsampling", models=32).values
    by_default, by_trak = (np.corrcoef(study.self_influence(one).values, retrained)[0, 1] for one in (None, "trak"))
    assert by_default > max(by_trak + 0.1, 0.5)


def test_a_network_with_codes_beside_large_numbers_passes_the_fit_check():
    x = np.c_[100 + TRAIN[0][:, :2], TRAIN[1]]
    net = Custom(lambda m, x: m.table(x[:, 2].long()), table=nn.Embedding.from_pretrained(torch.eye(3), freeze=False))
    assert Study(net, (x, TRAIN[1])).warnings == []


def test_image_input_prepares_an_array_of_bytes():
    pictures, labels = np.random.default_rng(0).integers(256, size=(12, 8, 8, 3), dtype=np.uint8), np.arange(12) % 2
    net = nn.Sequential(nn.Conv2d(3, 2, 8), nn.Flatten())
    found = Study(net, (pictures, labels), image_input=ImageInput(mean=0.5, std=0.25)).predictions()["loss"]
    expected = nets.losses(net((torch.tensor(pictures).permute(0, 3, 1, 2) / 255 - 0.5) / 0.25), labels)
    np.testing.assert_allclose(found, expected.detach(), rtol=1e-4)


@pytest.mark.parametrize(
    "call", [lambda m, x: m.left(x[:, 0]) + m.right(x[:, 1]), lambda m, x: m.left(x + torch.tensor([0, 8])).sum(1)]
)
def test_the_audit_keeps_the_places_of_category_codes(call):
    codes = np.random.default_rng(0).integers(8, size=(400, 2))
    labels = (codes[:, 0] > codes[:, 1]).astype(int)
    wrong = np.flatnonzero(abs(codes[:, 0] - codes[:, 1]) > 3)[:8]
    labels[wrong] ^= 1
    net = Custom(call, left=nn.Embedding(16, 2), right=nn.Embedding(8, 2))
    assert set(Study(net, (codes, labels)).label_issues().nlargest(8, "score").index) == set(wrong)


def test_a_layer_that_counts_only_in_training_is_trained(trained):
    def sampled(m, x):
        mean, spread = m.net(x), m.spread(x)
        return mean + torch.randn_like(mean) * spread if m.training else mean

    net = Custom(sampled, net=trained, spread=nn.Linear(13, 3))
    assert not torch.equal(Study(net, TRAIN, TEST, recipe=ADAM, refit=True).model.spread.weight, net.spread.weight)


def test_a_layer_behind_no_grad_stays_though_training_skips_it(trained):
    def skipping(m, x):
        with torch.no_grad():
            x = x + m.first(x) / 10
            x = x if m.training else x + m.second(x) / 10
        return m.net(x)

    net = Custom(skipping, net=trained, first=nn.Linear(13, 13), second=nn.Linear(13, 13))
    refitted = Study(net, TRAIN, TEST, recipe=ADAM, refit=True).model
    assert torch.equal(refitted.second.weight.float(), net.second.weight)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_torchscript_in_memory_is_named(trained):
    scripted = torch.jit.script(trained)
    for net in (scripted, nn.Sequential(scripted)):
        with pytest.raises(ModelError, match="is TorchScript"):
            Study(net, TRAIN, TEST).influence()


def test_dropout_stays_on_however_far_it_moves_the_outputs():
    """With all of its units in use, the network would learn the labels' mean exactly."""
    x, y = np.zeros((64, 1)), 10 + np.linspace(-0.1, 0.1, 64)
    net = Custom(lambda m, x: nn.functional.dropout(m.out(x), 0.5, m.training), out=nn.Linear(1, 1))
    net.out.bias.data.fill_(5)
    study = Study(net, (x, y), task="regression", recipe=Recipe(lr=0.01, epochs=300), refit=True)
    assert study.model.out.bias.item() == pytest.approx(5, abs=0.3)  # It is doubled where it is kept.
