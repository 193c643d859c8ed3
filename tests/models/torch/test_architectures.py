"""Modules as people write them: each gets its own predictions and plain autograd's gradients, or is refused."""

import copy
import warnings
from collections import OrderedDict
from functools import partial
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.nn.utils import parametrizations, prune
from torch.utils.checkpoint import checkpoint

from datablame import DataError, ModelError, Recipe, Study
from datablame.models.capabilities import GRADIENTS, TRAINING
from tests import examples
from tests.oracles import nets

TRAIN, TEST = examples.problem(3, rows=12, width=4, tests=3, seed=1)
SHORT = Recipe(lr=0.05, epochs=2, batch_size=6)


class Custom(nn.Module):
    def __init__(self, call, **parts):
        super().__init__()
        self.call = call
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, x):
        return self.call(self, x)


def around(change):
    """An MLP whose first layer has been changed."""
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        return nn.Sequential(change(nn.Linear(4, 5)), nn.Tanh(), nn.Linear(5, 3))


def tied():
    net = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 4), nn.Linear(4, 3))
    net[2].weight = net[0].weight
    return net


def hooked(layer):
    layer.register_forward_hook(lambda _, __, output: 2 * output)
    return layer


def remembering(self, x):
    self.hidden = self.a(x).relu()
    return self.b(self.hidden)


def routed(self, x):
    outputs, is_rare = self.a(x), x[:, 0] > 0
    return outputs.index_put((is_rare,), self.b(x[is_rare]))


def sorting(self, x):
    """As for a packed sequence. The last training row stays last."""
    order = (x[:, 0] + 100 * ((x[:, 0] - float(TRAIN[0][-1, 0])).abs() < 1e-6)).argsort()
    return self.b(self.a(x[order]).tanh()[order.argsort()])


def sequence(layer, pick=lambda found: found):
    return Custom(lambda m, x: m.out(pick(m.layer(x.reshape(-1, 2, 2))).flatten(1)), layer=layer, out=nn.Linear(4, 3))


def attending(self, x):
    tokens = self.a(x).view(-1, 1, 2, 8)
    return self.b(functional.scaled_dot_product_attention(tokens, tokens, tokens).flatten(1))


def pooled(call):
    stack = nn.Sequential(nn.Conv2d(1, 3, 1), nn.ReLU(inplace=True), nn.MaxPool2d(2))
    return Custom(lambda m, x: m.out(call(m.stack, x.view(-1, 1, 2, 2))), stack=stack, out=nn.Linear(3, 3))


def experts(self, x):
    outputs, is_rare = self.a(x), x[:, 0] > 0
    return outputs.index_put((is_rare,), self.b(x[is_rare])) if is_rare.any() else outputs


def embedded(table):
    out = nn.Linear(2 if isinstance(table, nn.EmbeddingBag) else 8, 3)
    return Custom(lambda m, x: m.out(m.table((x > 0).long()).flatten(1)), table=table, out=out)


def behind(cut):
    return Custom(lambda m, x: m.head(cut(m.body, x).tanh()), body=nn.Linear(4, 5), head=nn.Linear(5, 3))


ZOO = {
    "squeezed": lambda: Custom(lambda m, x: m.b(m.a(x)[..., None].squeeze()), a=nn.Linear(4, 5), b=nn.Linear(5, 3)),
    "experts": lambda: Custom(experts, a=nn.Linear(4, 3), b=nn.Linear(4, 3)),
    "capped embedding": lambda: embedded(nn.Embedding(2, 2, max_norm=5.0)),
    "gru": lambda: sequence(nn.GRU(2, 2, batch_first=True), lambda found: found[0]),
    "cell": lambda: Custom(lambda m, x: m.cell(x)[0], cell=nn.LSTMCell(4, 3)),
    "fused attention": lambda: Custom(attending, a=nn.Linear(4, 16), b=nn.Linear(16, 3)),
    "pooled": lambda: pooled(lambda stack, x: stack(x).flatten(1)),
    "read before pooling": lambda: pooled(lambda stack, x: stack[:2](x).mean((2, 3))),
    "a view overwritten": lambda: Custom(
        lambda m, x: m.b(m.a(x.view(-1, 2, 2)).relu_().mul(2).flatten(1)), a=nn.Linear(2, 3), b=nn.Linear(6, 3)
    ),
    "weight_norm": lambda: around(parametrizations.weight_norm),
    "older weight_norm": lambda: around(nn.utils.weight_norm),
    "spectral_norm": lambda: around(parametrizations.spectral_norm),
    "older spectral_norm": lambda: around(nn.utils.spectral_norm),
    "orthogonal": lambda: around(lambda layer: parametrizations.orthogonal(layer, orthogonal_map="cayley")),
    "pruned": lambda: around(lambda layer: prune.l1_unstructured(layer, "weight", 0.5)),
    "frozen layer": lambda: around(lambda layer: layer.requires_grad_(False)),
    "forward hook": lambda: around(hooked),
    "tied weights": tied,
    "remembered activation": lambda: Custom(remembering, a=nn.Linear(4, 5), b=nn.Linear(5, 3)),
    "routed rows": lambda: Custom(routed, a=nn.Linear(4, 3), b=nn.Linear(4, 3)),
    "sorted rows": lambda: Custom(sorting, a=nn.Linear(4, 5), b=nn.Linear(5, 3)),
    "keyword call": lambda: Custom(lambda m, x: m.a(input=x), a=nn.Linear(4, 3)),
    "unused layer": lambda: Custom(lambda m, x: m.a(x), a=nn.Linear(4, 3), b=nn.Linear(2, 2)),
    "bare parameter": lambda: Custom(lambda m, x: x @ m.w, w=nn.Parameter(torch.randn(4, 3))),
    "norms": lambda: nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.PReLU(), nn.LayerNorm(4), nn.Linear(4, 3)),
    "conv1d": lambda: sequence(nn.Conv1d(2, 2, 3, padding=1)),
    "lstm": lambda: sequence(nn.LSTM(2, 2, batch_first=True), lambda found: found[0]),
    "attention": lambda: sequence(nn.TransformerEncoderLayer(2, 1, 4, batch_first=True)),
}


def autograd(net, call, x, y):
    """Each row's gradient in the trained parameters, by one backward pass for each."""
    trained = [tensor for tensor in net.parameters() if tensor.requires_grad]
    rows = []
    for row in range(len(y)):
        loss = nets.losses(call(torch.as_tensor(x[row : row + 1])).reshape(1, -1), y[row : row + 1]).sum()
        rows.append(torch.cat([part.flatten() for part in torch.autograd.grad(loss, trained, materialize_grads=True)]))
    return torch.stack(rows).numpy()


def assert_true_gradients(study, net, call, train, test):
    """`net` is in double precision and evaluation mode, and `call` gives its logits."""
    expected = autograd(net, call, *test) @ autograd(net, call, *train).T
    np.testing.assert_allclose(study.influence("tracin").values, expected, atol=1e-6 * np.abs(expected).max())
    losses = nets.losses(call(torch.as_tensor(test[0])), test[1]).detach()
    np.testing.assert_allclose(study.predictions()["loss"], losses, atol=1e-6)


@pytest.mark.parametrize("name", ZOO)
def test_a_module_gets_its_own_losses_and_gradients_and_can_be_retrained_and_saved(name, tmp_path):
    net = nets.fit(ZOO[name](), *TRAIN, epochs=3, lr=0.01)[0] if name != "remembered activation" else ZOO[name]()
    net(torch.as_tensor(TRAIN[0]).float())
    study = Study(net, TRAIN, TEST, checkpoints=[net.state_dict()], learning_rates=1, recipe=SHORT)
    assert_true_gradients(study, net.double().eval(), net, TRAIN, TEST)
    scores = study.influence("influence-function").values
    alone = study.influence("influence-function", targets=[1]).values
    np.testing.assert_allclose(alone, scores[[1]], atol=1e-6 * np.abs(scores).max())
    assert np.isfinite(study.influence("hydra").values).all()
    study.save(tmp_path / "study")
    np.testing.assert_allclose(
        Study.open(tmp_path / "study", trust=True).influence("influence-function").values, scores
    )


@pytest.mark.parametrize("change", [lambda x: x.sub_(1).mul_(2), lambda x: x.clamp_(max=float(TRAIN[0].max()) - 0.01)])
def test_a_module_that_writes_to_its_input_leaves_the_rows_as_they_were(change):
    net = Custom(lambda m, x: m.a(change(x)), a=nn.Linear(4, 3)).double()
    study = Study(net, TRAIN, TEST, checkpoints=[net.state_dict()] * 2, learning_rates=0.5)
    assert_true_gradients(study, net, lambda x: net(x.clone()), TRAIN, TEST)
    np.testing.assert_array_equal(study._context.raw_rows.train.features, TRAIN[0])


@pytest.mark.parametrize("cut", [lambda body, x: body(x).detach(), torch.no_grad()(lambda body, x: body(x))])
def test_a_backbone_that_no_gradient_reaches_is_as_good_as_frozen(cut):
    net, frozen = behind(cut), behind(lambda body, x: body(x))
    frozen.load_state_dict(net.state_dict())
    frozen.body.requires_grad_(False)
    found, expected = (Study(one, TRAIN, TEST, recipe=SHORT, refit=True).predictions() for one in (net, frozen))
    pd.testing.assert_frame_equal(found, expected)


def test_a_sparse_bag_is_explained_and_retrained_without_a_second_derivative():
    net = embedded(nn.EmbeddingBag(2, 2, sparse=True)).double()
    study = Study(net, TRAIN, TEST, checkpoints=[net.state_dict()], learning_rates=1)
    net.table.sparse = False
    assert_true_gradients(study, net, net, TRAIN, TEST)
    assert study._context.model.get(TRAINING).recipe.lr > 0
    with pytest.raises(ModelError, match="needs no second derivative"):
        study.influence("influence-function", solver="cg")


def test_the_rough_curvature_is_near_the_exact_one():
    network = Study(ZOO["norms"](), TRAIN, TEST)._context.model.get(GRADIENTS).network
    vector = torch.randn_like(network.theta)[None]
    rough, exact = (product(vector, network.train) for product in (network.rough_gauss_newton, network.gauss_newton))
    assert (rough - exact).norm() < 0.05 * exact.norm()


@pytest.mark.parametrize("in_training_only", [False, True])
def test_gradient_checkpointing_is_refused_since_it_would_use_other_weights(in_training_only):
    def call(self, x):
        is_on = self.training or not in_training_only
        return checkpoint(self.a, x, use_reentrant=False) if is_on else self.a(x)

    with pytest.raises(ModelError, match="gradient checkpointing"):
        Study(Custom(call, a=nn.Linear(4, 3)), TRAIN, TEST, recipe=SHORT).influence("tracin")


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float8_e4m3fn])
def test_rows_and_checkpoints_may_come_in_short_floats(dtype):
    net, x = Custom(lambda m, x: m.module(x), module=nets.mlp(4, 3)), torch.tensor(TRAIN[0]).to(dtype)
    state = {name: tensor.to(dtype) for name, tensor in net.module.state_dict().items()}
    widened = {name: tensor.float() for name, tensor in state.items()}
    found = Study(net, (x, TRAIN[1]), TEST, checkpoints=[state]).influence("tracin")
    expected = Study(net.module, (x.float(), TRAIN[1]), TEST, checkpoints=[widened]).influence("tracin")
    np.testing.assert_allclose(found.values, expected.values)


def test_fused_attention_gets_an_iterative_solver():
    study = Study(nets.fit(ZOO["fused attention"](), *TRAIN, epochs=3, lr=0.01)[0], TRAIN, TEST)
    exact, iterated = (study.influence("influence-function", solver=one, damping=1).values for one in ("exact", "cg"))
    np.testing.assert_allclose(iterated, exact, atol=1e-2 * np.abs(exact).max())


@pytest.mark.parametrize("name", ["weight_norm", "older weight_norm", "pruned"])
def test_a_refit_forgets_the_weights_behind_a_parametrization(name):
    net, found = ZOO[name](), []
    for _ in range(2):
        found.append(Study(net, TRAIN, TEST, recipe=SHORT, refit=True).predictions()["loss"])
        with torch.no_grad():
            for tensor in net.parameters():
                tensor.add_(1)
    np.testing.assert_allclose(*found)


def test_freezing_or_reordering_layers_is_not_served_from_the_cache():
    layers = OrderedDict(a=nn.Linear(4, 4), b=nn.Linear(4, 4), c=nn.Linear(4, 3))

    def scores(order):
        net = nn.Sequential(OrderedDict((name, layers[name]) for name in order))
        return Study(net, TRAIN, TEST).influence("influence-function").values

    first = scores("abc")
    assert not np.allclose(scores("bac"), first)
    layers["a"].requires_grad_(False)
    assert not np.allclose(scores("abc"), first)


@pytest.mark.parametrize("wrap", [lambda z: {"scores": z}, lambda z: (z, None), lambda z: SimpleNamespace(logits=z)])
def test_logits_are_found_in_what_a_module_returns(wrap):
    net = nets.mlp(4, 3)
    study = Study(Custom(lambda m, x: wrap(m.net(x)), net=net), TRAIN, TEST)
    np.testing.assert_allclose(study.predictions()["loss"], nets.losses(nets.outputs_of(net, TEST[0]), TEST[1]))


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: sequence(nn.LSTM(2, 2), lambda found: found[0]), "depend on the other rows"),
        (lambda: nn.Sequential(nn.Linear(4, 3), nn.Softmax(0)), "depend on the other rows"),
        (lambda: Custom(lambda m, x: m.a(functional.dropout(x)), a=nn.Linear(4, 3)), "other outputs each time"),
        (lambda: Custom(lambda m, x: {"u": m.a(x), "v": x}, a=nn.Linear(4, 3)), "without logits"),
        (lambda: Custom(lambda m, x: m.a(x) + x.element_size() ** 2, a=nn.Linear(4, 3)), "could not be reproduced"),
        (lambda: nn.Bilinear(4, 4, 3), "one tensor of rows"),
        (lambda: nn.LazyLinear(3), "no values for 'weight'"),
    ],
)
def test_a_module_that_cannot_be_explained_is_refused_with_the_reason(make, words):
    with pytest.raises(ModelError, match=words):
        Study(make(), TRAIN, TEST).influence()


ENDINGS = [
    (1, torch.sigmoid),
    (1, nn.Sigmoid()),
    (1, lambda z: z.clone().sigmoid_().squeeze(1)),
    (1, lambda z: torch.sigmoid(z[:, 0]).clamp(1e-7, 1 - 1e-7)),
    (1, lambda z: 1 / (1 + torch.exp(-z))),
    (1, functional.logsigmoid),
    (1, lambda z: torch.cat([1 - z.sigmoid(), z.sigmoid()], 1)),
    (2, lambda z: z.softmax(1)[:, 1]),
    (2, lambda z: functional.softmax(z, dim=1)),
    (2, lambda z: functional.log_softmax(z, dim=1)),
    (2, lambda z: torch.log(z.softmax(1) + 1e-9)),
    (2, lambda z: z.log_softmax(1).exp()),
    (2, torch.sigmoid),
]


def with_a_confident_mistake(outputs, logit):
    """A linear layer and its rows. Row 0 has this logit and the wrong label."""
    x = np.random.default_rng(0).normal(size=(20, 2))
    x[0, 0] = logit / 4
    y = np.r_[0, x[1:, 0] > 0]
    layer = nn.Linear(2, outputs)
    layer.load_state_dict({"weight": torch.tensor([[0.0, 0], [4, 0]])[-outputs:], "bias": torch.zeros(outputs)})
    return layer, (x, y)


@pytest.mark.parametrize(("outputs", "end"), ENDINGS)
def test_a_confident_mistake_keeps_its_gradient_behind_any_ending(outputs, end):
    layer, train = with_a_confident_mistake(outputs, 50 if outputs == 1 else 1000)
    net = Custom(lambda m, x: m.end(m.layer(x)), layer=layer, end=end)
    study = Study(net, train, train, checkpoints=[net.state_dict()])
    assert study.self_influence().values.argmax() == 0
    assert_true_gradients(study, layer.double(), layer, train, train)


def test_probabilities_with_no_logits_behind_them_say_which_rows_are_lost():
    layer, train = with_a_confident_mistake(1, 100)
    net = Custom(lambda m, x: (m.a(x).sigmoid() + (m.a(x) / 2).sigmoid()) / 2, a=layer)
    study = Study(net, train, (train[0][1:], train[1][1:]))
    assert "1 training rows a probability that rounds to 0" in " ".join(study.self_influence().warnings)
    own = nets.outputs_of(net, train[0][1:])[:, 0].numpy()
    np.testing.assert_allclose(study.predictions()["loss"], -np.log(np.where(train[1][1:], own, 1 - own)), atol=1e-9)


@pytest.mark.parametrize("activation", [nn.Sigmoid, nn.ReLU])
def test_logits_that_lie_between_0_and_1_by_chance_stay_logits(activation):
    train, test = examples.problem(2, rows=12)
    net = nn.Sequential(nn.Linear(3, 1), activation(), nn.Linear(1, 1))
    net[2].load_state_dict({"weight": torch.tensor([[0.1]]), "bias": torch.tensor([0.4])})
    assert_true_gradients(Study(net, train, test, checkpoints=[net.state_dict()]), net.double(), net, train, test)


@pytest.mark.parametrize("table", ["training", "test"])
def test_a_missing_cell_is_named_when_the_study_is_made(table):
    frames = dict(zip(("training", "test"), examples.frames(3, rows=20), strict=True))
    frames[table].loc[4, "f1"] = np.nan
    with pytest.raises(DataError, match=f"{table} row 4, column 'f1' is missing"):
        Study(nets.mlp(3, 3), *frames.values(), label="y")
    filling = Custom(lambda m, x: m.net(x.nan_to_num()), net=nets.mlp(3, 3))
    assert np.isfinite(Study(filling, *frames.values(), label="y").influence().values).all()


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_weight_that_is_not_finite_is_named_when_the_study_is_made(value):
    net, broken = nets.mlp(4, 3), nets.mlp(4, 3)
    broken[2].weight.data[0, 1] = value
    with pytest.raises(ModelError, match=r"network has NaN or infinite values in '2\.weight'"):
        Study(broken, TRAIN, TEST)
    with pytest.raises(ModelError, match=r"checkpoint has NaN or infinite values in '2\.weight'"):
        Study(net, TRAIN, TEST, checkpoints=[broken.state_dict()])


def test_a_buffer_may_hold_eight_bit_floats():
    net = nets.mlp(4, 3)
    expected = Study(net, TRAIN, TEST).predictions()
    net.register_buffer("table", torch.ones(3).to(torch.float8_e4m3fn))
    pd.testing.assert_frame_equal(Study(net, TRAIN, TEST).predictions(), expected)


@pytest.mark.parametrize("method", ["influence-function", "tracin"])
def test_a_gradient_that_does_not_exist_is_an_error(method):
    net = Custom(lambda m, x: m.b(m.a(x).square().sqrt()), a=nn.Linear(4, 4, bias=False), b=nn.Linear(4, 3))
    x = TRAIN[0].copy()
    x[2] = 0
    study = Study(net, (x, TRAIN[1]), TEST, checkpoints=[net.state_dict()])
    for ask in (study.influence, study.self_influence):
        with pytest.raises(ModelError, match="gradients are not finite"):
            ask(method)


def test_setting_fp32_precision_changes_nothing(request):
    switch = torch.backends.cudnn.conv
    request.addfinalizer(partial(setattr, switch, "fp32_precision", switch.fp32_precision))
    switch.fp32_precision = "ieee"
    net = ZOO["lstm"]()
    study = Study(net, TRAIN, TEST, checkpoints=[net.state_dict()], learning_rates=1, recipe=SHORT)
    assert_true_gradients(study, net.double(), net, TRAIN, TEST)
    assert np.isfinite(
        [study.influence("hydra").values, study.influence("influence-function", solver="cg").values]
    ).all()
    assert switch.fp32_precision == "ieee"


def test_a_compiled_or_half_precision_module_is_explained():
    net = nets.mlp(4, 3).bfloat16()
    expected = Study(copy.deepcopy(net).float(), TRAIN, TEST).influence().values
    np.testing.assert_allclose(Study(net, TRAIN, TEST).influence().values, expected)
    np.testing.assert_allclose(Study(torch.compile(net, backend="eager"), TRAIN, TEST).influence().values, expected)


def padded(token, rows=10, left=False):
    """Tokens, labels and the mask that a tokenizer would give."""
    random = np.random.default_rng(rows)
    mask = np.arange(6) < random.integers(2, 7, size=(rows, 1))
    mask = mask[:, ::-1].copy() if left else mask
    return np.where(mask, random.integers(3, 20, size=(rows, 6)), token), np.arange(rows) % 2


def transformer(kind, token):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
    config = transformers.AutoConfig.for_model(
        kind, vocab_size=20, max_position_embeddings=10, initializer_range=0.5, pad_token_id=token, **sizes
    )
    return transformers.AutoModelForSequenceClassification.from_config(config)


def assert_masked(net, token, left=False):
    train, test = padded(token, left=left), padded(token, rows=4, left=left)
    study = Study(net, train, test, checkpoints=[net.state_dict()])
    net.double().eval()
    assert_true_gradients(study, net, lambda ids: net(ids, attention_mask=(ids != token).long()).logits, train, test)
    assert np.isfinite(study.influence().values).all()


@pytest.mark.parametrize(("kind", "token", "left"), [("bert", 0, False), ("gpt2", 2, True)])
def test_a_transformer_gets_its_attention_mask(kind, token, left):
    assert_masked(transformer(kind, token), token, left)


class Passing(nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, *args, **kwargs):
        return self.inner(*args, **kwargs)


def test_a_wrapper_that_passes_keywords_on_gets_the_mask():
    assert_masked(Passing(transformer("bert", 0)), 0)


def test_a_peft_model_is_explained_through_its_adapters():
    peft = pytest.importorskip("peft")
    settings = peft.LoraConfig(task_type="SEQ_CLS", r=2, init_lora_weights=False)
    assert_masked(peft.get_peft_model(transformer("bert", 0), settings), 0)


class Pooling(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(20, 2)

    def forward(self, tokens, padding_mask=None):
        return self.embedding(tokens).mean(1)


def test_tokens_stacked_with_their_mask_are_not_read_as_one_long_text():
    tokens, labels = padded(0)
    with pytest.raises(ModelError):
        Study(transformer("bert", 0), (np.stack([tokens, tokens != 0], axis=1)[:, :, :5], labels))


def test_padding_that_cannot_be_masked_is_refused():
    for net, words in ((transformer("bert", 1), "names 1 as"), (transformer("bert", None), "names no padding")):
        with pytest.raises(ModelError, match=f"padded with token 0.*{words}"):
            Study(net, padded(0))
    with pytest.raises(ModelError, match=r"padded with token 0.*'padding_mask'"):
        Study(Pooling(), padded(0))
    unpadded = pd.DataFrame(np.random.default_rng(0).integers(20, size=(60, 6))).assign(y=np.arange(60) % 2)
    assert len(Study(Pooling(), unpadded, label="y").self_influence().values) == 60


def in_inner_batches(self, x):
    return torch.cat([self.net(part) for part in x.split(self.size)])


@pytest.mark.parametrize("size", [3, 8])
def test_a_network_that_cuts_its_batch_gets_every_rows_gradient_and_features(size):
    inner = nets.mlp(4, 3)
    net = Custom(in_inner_batches, net=inner, size=size)
    study = Study(net, TRAIN, TEST, checkpoints=[net.state_dict()], learning_rates=1)
    assert_true_gradients(study, net.double(), net, TRAIN, TEST)
    expected = Study(inner, TRAIN, TEST).influence("representer").values
    np.testing.assert_allclose(study.influence("representer").values, expected, atol=1e-8)


def residual(self, x):
    x = functional.max_pool2d(self.stem(x).relu_(), 2)
    inner = self.norm(self.middle(x))
    inner += x
    x = self.narrow(self.grouped(inner.relu_()))
    return self.out(x.view(len(x), -1))


def test_a_residual_convolutional_network_in_single_precision_gets_true_gradients():
    torch.manual_seed(0)
    layers = {
        "stem": nn.Conv2d(1, 32, 3, padding=1),
        "middle": nn.Conv2d(32, 32, 3, padding=1, bias=False),
        "norm": nn.BatchNorm2d(32),
        "grouped": nn.Conv2d(32, 32, 2, groups=4),
        "narrow": nn.Conv2d(32, 40, 3),
        "out": nn.Linear(160, 3),
    }
    net, pictures = Custom(residual, **layers), np.random.default_rng(0).normal(size=(15, 1, 10, 10))
    net(torch.tensor(pictures).float())
    train, test = (pictures[:12], TRAIN[1]), (pictures[12:], TEST[1])
    scores = Study(net.eval(), train, test, checkpoints=[net.state_dict()], learning_rates=1).influence("tracin").values
    expected = autograd(net.double(), net, *test) @ autograd(net, net, *train).T
    rounding = 1e-3 if torch.cuda.is_available() else 1e-4  # cuDNN convolves in TF32.
    np.testing.assert_allclose(scores, expected, atol=rounding * np.abs(expected).max())
