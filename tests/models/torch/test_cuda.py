"""Every estimator gives the same scores on a real GPU as on the CPU. `pytest -rP` shows how far apart they are."""

import numpy as np
import pytest
import torch
from torch import nn

from datablame import Recipe, Study, UnavailableError
from datablame.estimators import registry
from tests import examples
from tests import tiny_transformers as tiny
from tests.oracles import nets

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="There is no GPU.")

SMALL = {"models": 16, "permutations": 2}
"""Options that keep the retraining methods short."""


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.lstm, self.last = nn.Linear(8, 8), nn.LSTM(8, 8, batch_first=True), nn.Linear(8, 3)

    def forward(self, x):
        return self.last(self.lstm(self.first(x.reshape(-1, 8, 8)))[0][:, -1])


def network(net):
    train, test = examples.problem(3, rows=24, width=64, tests=5, seed=1)
    net, checkpoints = nets.fit(net, *train)
    return (net, train, test), {"checkpoints": checkpoints, "recipe": Recipe(lr=0.02, epochs=2, batch_size=8)}


def convolutional():
    """With enough parameters to run in single precision."""
    block = [nn.Conv2d(1, 48, 3, padding=1), nn.BatchNorm2d(48), nn.Tanh(), nn.Conv2d(48, 48, 3, stride=2), nn.Tanh()]
    return nn.Sequential(nn.Unflatten(1, (1, 8, 8)), *block, nn.Flatten(), nn.Linear(48 * 9, 3))


MODELS = {
    "mlp": lambda: network(nets.mlp(64, 3)),
    "wide mlp": lambda: network(nn.Sequential(nn.Linear(64, 400), nn.Tanh(), nn.Linear(400, 3))),
    "convolutional": lambda: network(convolutional()),
    "recurrent": lambda: network(Recurrent()),
    "bert": lambda: ((tiny.bert(32), tiny.reviews(24), tiny.reviews(5, 1)), {"tokenizer": tiny.bert_tokenizer()}),
    "gpt with lora": lambda: (
        (tiny.with_lora(tiny.gpt(32), "CAUSAL_LM"), tiny.dialogues(24), tiny.dialogues(5, 1)),
        {"tokenizer": tiny.gpt_tokenizer()},
    ),
}


def questions():
    yield "loss", lambda study: study.predictions()["loss"]
    yield "self-influence", lambda study: study.self_influence().values
    for solver in ("ekfac", "cg", "lissa"):
        yield (
            solver,
            lambda study, solver=solver: study.influence("influence-function", solver=solver).values,
        )
    for name, estimator in registry.ESTIMATORS.items():
        options = {option: value for option, value in SMALL.items() if hasattr(estimator.options, option)}
        if estimator.pairwise is not None:
            yield name, lambda study, name=name, options=options: study.influence(name, **options).values


@pytest.mark.parametrize("name", MODELS)
def test_cuda_and_the_cpu_agree(name, monkeypatch, tmp_path):
    given, arguments = MODELS[name]()
    answers, gaps = {"cpu": {}, "cuda": {}}, {}
    for device, found in answers.items():
        monkeypatch.setenv("DATABLAME_HOME", str(tmp_path / device))
        study = Study(*given, device=device, **arguments)
        for question, ask in questions():
            try:
                found[question] = np.asarray(ask(study))
            except UnavailableError:
                continue
    assert study._context.model.predictor.theta.is_cuda
    assert answers["cuda"].keys() == answers["cpu"].keys() >= {"tracin", "gradient-index"}
    for question, expected in answers["cpu"].items():
        gaps[question] = np.nanmax(np.abs(answers["cuda"][question] - expected)) / np.nanmax(np.abs(expected))
    print(*(f"{question} {gap:.0e}" for question, gap in gaps.items()), sep=", ")
    # In single precision, cg can end at a residual of 1% on either device.
    assert not {question: gap for question, gap in gaps.items() if not gap < (5e-2 if question == "cg" else 2e-3)}


def test_memory_that_pytorch_keeps_for_reuse_does_not_shrink_the_batches():
    given, _ = MODELS["mlp"]()
    predictor = Study(*given)._context.model.predictor
    torch.cuda.empty_cache()
    before = len(predictor.slices(10**9))
    torch.empty(int(0.8 * torch.cuda.mem_get_info()[0]), dtype=torch.uint8, device="cuda")
    assert len(predictor.slices(10**9)) < 2 * before
