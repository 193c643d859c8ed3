import importlib
import subprocess
import sys
from dataclasses import dataclass
from types import SimpleNamespace

import cloudpickle
import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from datablame import Study
from datablame.store.digest import digest
from tests import examples


def test_editing_a_notebook_function_or_what_it_uses_changes_the_digest():
    def model(source):
        namespace = {"__name__": "__main__"}
        exec(source, namespace)
        return digest(make_pipeline(FunctionTransformer(namespace["tidy"]), Ridge()))

    sources = [
        "k = 2\ndef tidy(x): return x * k",
        "k = 3\ndef tidy(x): return x * k",
        "k = 2\ndef tidy(x): return x + k",
    ]
    assert len({model(source) for source in sources}) == 3
    assert model(sources[0]) == model(sources[0])


def test_the_digest_is_the_same_in_another_process():
    code = (
        "from tests import examples; from datablame.store.digest import digest;"
        "from sklearn.ensemble import RandomForestClassifier as Forest; frame = examples.penguins();"
        "print(digest(frame, {'a', 'b', 'c'}, examples.pipeline(frame, 'species', Forest(3, random_state=0))))"
    )
    runs = [
        subprocess.run(
            [sys.executable, "-c", code], capture_output=True, check=True, cwd=examples.SAMPLES.parent
        ).stdout
        for _ in range(2)
    ]
    assert runs[0] == runs[1]


@pytest.fixture
def write_module(tmp_path, monkeypatch):
    """Writes one of the user's modules, and forgets all of them as a new process would."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def forget():
        for name in [name for name in sys.modules if name.startswith("users_")]:
            del sys.modules[name]

    def write(name, source):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(source)
        forget()
        importlib.invalidate_caches()

    yield write
    forget()


@pytest.mark.parametrize(
    "caller",
    [
        "import users_kit.helper\ndef tidy(x): return users_kit.helper.scale(x)",
        "from users_kit import helper\ndef tidy(x): return helper.scale(x)",
        "from .helper import scale\ndef tidy(x): return scale(x)",
        "def tidy(x):\n    import users_kit.helper as h\n    return h.scale(x)",
        "def tidy(x):\n    from . import helper\n    return helper.scale(x)",
    ],
)
@pytest.mark.parametrize(
    "helper",
    [
        "def scale(x): return x * {}",
        "import functools\n@functools.cache\ndef factor(): return {}\ndef scale(x): return x * factor()",
        "class Settings:\n    _factors = [{}]\ndef scale(x): return x * Settings._factors[0]",
    ],
)
def test_editing_a_helper_module_changes_the_digest(caller, helper, write_module):
    write_module("users_kit/__init__.py", "")
    write_module("users_kit/caller.py", caller)
    found = []
    for factor in (2, 3, 2):
        write_module("users_kit/helper.py", helper.format(factor))
        found.append(digest(FunctionTransformer(importlib.import_module("users_kit.caller").tidy)))
    assert found[0] == found[2] != found[1]


def test_scores_follow_an_edited_helper_module(write_module):
    (x, y), (test_x, test_y) = examples.problem("numbers")
    write_module("users_model.py", "import users_helper\ndef tidy(x): return users_helper.scale(x)")
    write_module("users_helper.py", "def scale(x): return x")
    head = Ridge(30).fit(x, y)
    for factor in (1, 3):
        write_module("users_helper.py", f"def scale(x): return x * {factor}")
        step = FunctionTransformer(importlib.import_module("users_model").tidy).fit(x)
        scores = Study(make_pipeline(step, head), (x, y), (test_x, test_y)).influence("loo").values
        whole, without = (Ridge(30).fit(x[start:] * factor, y[start:]).predict(test_x * factor) for start in (0, 1))
        np.testing.assert_allclose(scores[:, 0], (without - test_y) ** 2 - (whole - test_y) ** 2, atol=1e-8)


class Endless:
    def __reduce__(self):
        return Endless, (Endless(),)


def test_shared_tangled_deep_and_endless_objects_get_a_digest():
    def made_from(leaf):
        shared = chain = leaf
        for _ in range(200):
            shared = [shared, shared]
        for _ in range(2000):
            chain = SimpleNamespace(next=chain)
        tangle = [SimpleNamespace(leaf=leaf) for _ in range(50)]
        for node in tangle:
            node.others = list(tangle)
        return [digest(shared), digest(chain), digest(tangle)]

    assert made_from(1) == made_from(1)
    assert not set(made_from(1)) & set(made_from(2))
    assert digest(Endless()) != digest(Endless())


def test_sharing_a_part_or_saving_changes_nothing():
    part = [np.arange(3)]
    assert digest([part, part]) == digest([part, [np.arange(3)]])
    namespace = {"__name__": "__main__", "Ridge": Ridge}
    exec("k = 2\nclass Own(Ridge):\n    def predict(self, x): return super().predict(x) * k", namespace)
    model = namespace["Own"]()
    assert digest(model) == digest(cloudpickle.loads(cloudpickle.dumps(model)))


@dataclass
class Fitted:
    alpha: float = 1.0


class Unpicklable:
    def __getstate__(self):
        raise RuntimeError


@pytest.mark.parametrize("kind", [Fitted, Unpicklable, type("Table", (dict,), {})])
def test_every_attribute_counts(kind):
    first, second = kind(), kind()
    first.coef_, second.coef_ = 1, 2
    assert digest(first) != digest(second)


def test_the_order_of_named_steps_counts():
    first, second = {"a": np.exp, "b": np.sin}, {"b": np.sin, "a": np.exp}
    assert digest(SimpleNamespace(steps=first)) != digest(SimpleNamespace(steps=second))
    assert digest(SimpleNamespace(**first)) == digest(SimpleNamespace(**second))
