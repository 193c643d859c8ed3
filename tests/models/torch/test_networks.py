import argparse
import copy
import subprocess
import sys

import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn

from datablame import ModelError, OptionError, Recipe, Study, TrustError
from tests import examples
from tests.oracles import nets

TRAIN, TEST = examples.problem(3, rows=30, width=4)
ARCHITECTURE = """
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(4, 5), nn.Tanh(), nn.Linear(5, 3))

    def forward(self, x):
        return self.body(x)
"""


def scores(model, train=TRAIN, test=TEST, **options):
    return Study(model, train, test, **options).influence("influence-function", damping=1).values


@pytest.fixture
def net():
    return nets.fit(nets.mlp(4, 3), *TRAIN)[0]


class Ending(nn.Module):
    def __init__(self, net, end):
        super().__init__()
        self.net, self.end = net, end

    def forward(self, x):
        return self.end(self.net(x))


@pytest.mark.parametrize("end", [nn.Softmax(1), nn.LogSoftmax(1), lambda z: z.softmax(1), lambda z: z.log_softmax(1)])
def test_a_final_softmax_changes_nothing(net, end):
    np.testing.assert_allclose(scores(Ending(net, end)), scores(net), atol=1e-8)


def test_a_net_in_training_mode_scores_alike_twice_and_is_unchanged(tmp_path, monkeypatch):
    torch.manual_seed(0)
    net = nets.fit(nn.Sequential(nn.Linear(4, 6), nn.BatchNorm1d(6), nn.Dropout(), nn.Linear(6, 3)), *TRAIN)[0]
    before, generator, found = copy.deepcopy(net.state_dict()), torch.get_rng_state(), []
    for home in "ab":
        monkeypatch.setenv("DATABLAME_HOME", str(tmp_path / home))
        study = Study(net, TRAIN, TEST, recipe=Recipe(epochs=2, batch_size=8))
        found.append([study.influence(method).values for method in ("trak", "tracin", "hydra")])
    np.testing.assert_array_equal(*found)
    assert net.training
    assert torch.equal(generator, torch.get_rng_state())
    assert all(torch.equal(before[name], tensor) for name, tensor in net.state_dict().items())


class Awkward(nn.Module):
    """A recurrent layer, which defeats vmap, and a layer that is called twice, which defeats hooks."""

    def __init__(self):
        super().__init__()
        self.gru, self.twice, self.out = nn.GRU(2, 3, batch_first=True), nn.Linear(3, 3), nn.Linear(3, 3)

    def forward(self, x):
        return self.out(self.twice(self.twice(self.gru(x.reshape(-1, 2, 2))[0][:, -1]).tanh()))


def test_any_module_gets_true_gradients():
    net = Awkward()
    ours = Study(net, TRAIN, TEST, checkpoints=[net.state_dict()]).influence("tracin").values
    np.testing.assert_allclose(ours, nets.gradients(net, *TEST) @ nets.gradients(net, *TRAIN).T, atol=1e-8)


def test_every_file_form_gives_the_same_scores_and_survives_saving(net, tmp_path):
    state = net.state_dict()
    inside = {f"body.{name}": tensor for name, tensor in state.items()}
    torch.save(net, tmp_path / "whole.pt")
    torch.save(state, tmp_path / "state.pth")
    torch.save({"state_dict": inside, "hyper_parameters": argparse.Namespace(home=tmp_path)}, tmp_path / "last.ckpt")
    safetensors.torch.save_file(state, tmp_path / "weights.safetensors")
    torch.export.save(torch.export.export(net, (torch.zeros(2, 4),)), tmp_path / "program.pt2")
    (tmp_path / "model.py").write_text(ARCHITECTURE)
    forms = [
        ("whole.pt", {}),
        *((name, {"activation": "tanh"}) for name in ("state.pth", "last.ckpt", "weights.safetensors")),
        ("program.pt2", {"trust": True}),
        ("last.ckpt", {"architecture": tmp_path / "model.py", "trust": True}),
    ]
    for name, options in forms:
        Study(tmp_path / name, TRAIN, TEST, **options).save(tmp_path / "study")
        study = Study.open(tmp_path / "study", trust="trust" in options)
        np.testing.assert_allclose(study.influence("influence-function", damping=1).values, scores(net), atol=1e-8)
        if options.pop("trust", False):
            with pytest.raises(TrustError):
                Study(tmp_path / name, TRAIN, TEST, **options)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.skipif(not hasattr(torch.jit, "save"), reason="this PyTorch cannot write TorchScript")
def test_torchscript_is_refused_with_a_form_that_serves(net, tmp_path):
    torch.jit.save(torch.jit.script(net), tmp_path / "script.pt")
    with pytest.raises(ModelError, match=r"torch\.save"):
        Study(tmp_path / "script.pt", TRAIN, TEST)


def test_files_that_cannot_serve_say_what_would(net, tmp_path):
    torch.save(net.state_dict(), tmp_path / "state.pt")
    (tmp_path / "net.onnx").write_bytes(b"\x08\x07")
    for name, words in (("state.pt", "4 → 5 → 3.*activation"), ("net.onnx", "torch.save")):
        with pytest.raises(ModelError, match=words):
            Study(tmp_path / name, TRAIN, TEST)
    with pytest.raises(OptionError, match="device"):
        Study(net, TRAIN, TEST, device="abacus")


def test_an_untrusted_checkpoint_runs_no_code(net, tmp_path):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "sprung").touch, ()

    torch.save({"state_dict": net.state_dict(), "extra": Trap()}, tmp_path / "trap.ckpt")
    with pytest.raises(TrustError):
        Study(tmp_path / "trap.ckpt", TRAIN, TEST, activation="tanh")
    assert not (tmp_path / "sprung").exists()


def test_the_default_network_learns_and_a_saved_study_keeps_it(tmp_path):
    study = Study(None, examples.penguins(), label="species", default_model="mlp")
    assert study.metrics().loc["accuracy", "model"] > 0.95
    assert "twin" not in " ".join(study.influence("tracin").warnings)
    study.save(tmp_path / "study")
    assert Study.open(tmp_path / "study").predictions().equals(study.predictions())


MEASURE = """
import re, sys, numpy as np, datablame
from torch import nn
random = np.random.default_rng(0)
x, y = random.normal(size=(int(sys.argv[1]), 1000)).astype("f"), np.arange(int(sys.argv[1])) % 3
net = nn.Sequential(nn.Linear(1000, 1000), nn.ReLU(), nn.Linear(1000, 3))
peak = lambda: int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
before = peak()
study = datablame.Study(net, (x, y), (x[:5], y[:5]), checkpoints=[net.state_dict()], device="cpu")
study.influence("tracin"), study.influence(), study.self_influence()
print(peak() - before)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc")
@pytest.mark.slow
def test_a_million_parameters_and_2000_rows_stay_far_below_their_8_gb_of_gradients():
    growth = int(subprocess.run([sys.executable, "-c", MEASURE, "2000"], capture_output=True, check=True).stdout)
    assert growth < 1_250_000
