import subprocess
import sys

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from datablame import Study, progress
from datablame.store import cache
from datablame.store.digest import digest
from tests import made


def work_done(call):
    updates = []
    with progress.listening(updates.append):
        call()
    return bool(updates)


def test_a_result_is_reused_until_data_model_options_or_code_change(monkeypatch):
    train, test = made.problem(2)
    model = LogisticRegression().fit(*train)

    def ask(model=model, train=train, **options):
        return work_done(lambda: Study(model, train, test).influence("knn-shapley", **options))

    assert [ask(), ask(), ask(k=5), ask(k=3)] == [True, False, False, True]
    assert ask(train=(train[0], np.r_[1 - train[1][:1], train[1][1:]]))
    assert ask(model=LogisticRegression(C=2).fit(*train))
    monkeypatch.setattr(cache, "code_version", lambda: "later")
    assert ask()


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
        "from tests import made; from datablame.store.digest import digest;"
        "from sklearn.ensemble import RandomForestClassifier as Forest; frame = made.penguins();"
        "print(digest(frame, {'a', 'b', 'c'}, made.pipeline(frame, 'species', Forest(3, random_state=0))))"
    )
    runs = [
        subprocess.run([sys.executable, "-c", code], capture_output=True, check=True, cwd=made.SAMPLES.parent).stdout
        for _ in range(2)
    ]
    assert runs[0] == runs[1]


def test_later_edits_by_the_caller_do_not_reach_a_study():
    (x, y), test = made.problem("numbers")
    model = Ridge().fit(x, y)
    study, expected = Study(model, (x, y), test), Study(model, (x, y), test).influence().values
    y[0] += 10
    model.fit(x, y)
    cache.clear()
    np.testing.assert_array_equal(study.influence().values, expected)


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: content[: len(content) // 2],
        lambda content: b"",
        lambda content: content[:200] + bytes(16) + content[216:],
    ],
)
def test_a_damaged_entry_is_computed_again(damage, home):
    train, test = made.problem(2)
    expected = Study(None, train, test).influence().values
    for path in (home / "cache").iterdir():
        path.write_bytes(damage(path.read_bytes()))
    np.testing.assert_array_equal(Study(None, train, test).influence().values, expected)


def test_the_least_recently_used_entries_go_when_the_cache_is_full(monkeypatch):
    monkeypatch.setenv("DATABLAME_CACHE_MB", "0.3")
    store = cache.Cache("scope")
    for key in range(8):
        store.put(key, {"values": np.zeros(10_000)})
        store.get(0)
    assert cache.size() <= 0.3e6
    assert [key for key in range(8) if store.has(key)] == [0, 6, 7]


def test_a_cache_that_cannot_be_written_costs_only_time(home):
    home.write_text("a file where the folder should be")
    assert Study(None, *made.problem(2)).influence().values.shape == (6, 50)
