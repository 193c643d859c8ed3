import os

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, Ridge

from datablame import Study, progress
from datablame.store import cache
from tests import examples


def work_done(call):
    updates = []
    with progress.listening(updates.append):
        call()
    return bool(updates)


def test_a_result_is_reused_until_data_model_options_or_code_change(monkeypatch):
    train, test = examples.problem(2)
    model = LogisticRegression().fit(*train)

    def ask(model=model, train=train, **options):
        return work_done(lambda: Study(model, train, test).influence("knn-shapley", **options))

    assert [ask(), ask(), ask(k=5), ask(k=3)] == [True, False, False, True]
    assert ask(train=(train[0], np.r_[1 - train[1][:1], train[1][1:]]))
    assert ask(model=LogisticRegression(C=2).fit(*train))
    monkeypatch.setattr(cache, "code_version", lambda: "later")
    assert ask()


def test_later_edits_by_the_caller_do_not_reach_a_study():
    (x, y), test = examples.problem("numbers")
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
        lambda content: content.replace(b"(6, 50)", b"(5, 50)").replace(b"<f8", b"<f4"),
    ],
)
def test_a_damaged_entry_is_computed_again(damage, home):
    train, test = examples.problem(2)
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
    assert Study(None, *examples.problem(2)).influence().values.shape == (6, 50)


def test_a_write_does_not_list_the_folder_until_it_is_full(monkeypatch):
    monkeypatch.setenv("DATABLAME_CACHE_MB", "1")
    store, listings, scandir = cache.Cache("scope"), [], os.scandir
    store.put("first", {"values": np.zeros(1)})
    monkeypatch.setattr(os, "scandir", lambda path: listings.append(str(path)) or scandir(path))
    for key in range(100):
        store.put(key, {"values": np.zeros(900)})
    assert str(cache.cache_folder()) not in listings
    for key in range(100, 300):
        store.put(key, {"values": np.zeros(900)})
    assert listings.count(str(cache.cache_folder())) < 40
    assert 0.8e6 < cache.size() <= 1e6


def test_entries_from_before_the_tally_count_towards_the_limit(monkeypatch, home):
    monkeypatch.setenv("DATABLAME_CACHE_MB", "0.3")
    (home / "cache").mkdir(parents=True)
    (home / "cache" / "old.npz").write_bytes(bytes(290_000))
    cache.Cache("scope").put(0, {"values": np.zeros(10_000)})
    assert cache.size() <= 0.3e6
