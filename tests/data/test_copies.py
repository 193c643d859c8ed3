"""Copies are planted, so which rows are copies is known without asking the engine."""

import json
import zipfile

import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyClassifier
from sklearn.neighbors import KNeighborsClassifier

from datablame import Study
from datablame.data.fingerprints import distinct_numbers
from tests import examples

AUSTEN = pd.read_csv(examples.SAMPLES / "austen.csv")[:200].rename(columns={"novel": "y"})
WORDS = " ".join(AUSTEN["text"]).split()


def dataset(train, test):
    model = DummyClassifier().fit(train.drop(columns="y"), train["y"])
    return Study(model, train.reset_index(drop=True), test.reset_index(drop=True), "y")._context.raw_rows


def leaked_targets(train, test):
    return np.unique(dataset(train, test).copies[:, 1]).tolist()


def split(table, seed=0):
    shuffled = table.sample(frac=1, random_state=seed)
    return shuffled[: len(table) * 4 // 5], shuffled[len(table) * 4 // 5 :]


def customers(seed, rows=2500):
    """Separate people. Their columns depend on each other, and the newest have few ways to differ."""
    random = np.random.default_rng(seed)
    months = np.where(random.random(rows) < 0.15, 1, random.integers(2, 72, rows))
    is_online = random.random(rows) < 0.6
    extras = {f"extra{k}": np.where(is_online, random.choice(["yes", "no"], rows), "offline") for k in range(5)}
    monthly = (20 + 50 * is_online + sum(5 * (cells == "yes") for cells in extras.values())).astype(float)
    monthly += random.integers(-8, 9, rows) * 0.05
    total = (months * monthly * np.where(months > 1, random.normal(1, 0.03, rows), 1)).round(2)
    columns = {"months": months, "monthly": monthly, "total": total, "female": random.integers(2, size=rows)}
    return pd.DataFrame(columns | extras).assign(y=(random.random(rows) < 0.6 / months**0.3).astype(int))


def reworded(text, random):
    words = text.split()
    words[random.integers(len(words))] = random.choice(WORDS)
    return " ".join(words)


@pytest.mark.parametrize("digits", ["%.15g", "%.10g", "%.4f", "single"])
def test_a_refit_is_honest_whatever_digits_the_test_file_kept(digits, tmp_path):
    train, test = examples.frames(2, rows=200, tests=60)
    features, whole = test.columns.drop("y"), pd.concat([train, test], ignore_index=True)
    if digits == "single":
        written = test.astype(dict.fromkeys(features, np.float32))
    else:
        test.to_csv(written := tmp_path / "test.csv", index=False, float_format=digits)
    flattered = KNeighborsClassifier(1).fit(whole[features], whole["y"])
    honest = KNeighborsClassifier(1).fit(train[features], train["y"]).score(test[features], test["y"])
    assert "holds 60 of the 60 test rows" in Study(flattered, whole, written, "y").warnings[0]
    refitted = Study(flattered, whole, written, "y", refit=True)
    assert honest < 1 and refitted.metrics().loc["accuracy", "model"] == pytest.approx(honest)
    assert refitted.duplicates(near=True)["test_row"].to_dict() == {200 + row: row for row in range(60)}


@pytest.mark.parametrize("seed", range(4))
def test_people_who_are_alike_by_chance_are_no_leak_and_hide_none(seed):
    train, test = split(customers(seed))
    assert len(test.merge(train.drop_duplicates())) > 10
    assert leaked_targets(train, test) == []
    test = test.sort_values("months", ascending=False)
    leaked = set(leaked_targets(pd.concat([train, test[:20]]), test))
    assert len(leaked & set(range(20))) >= 10 and len(leaked - set(range(20))) <= 4
    assert len(np.unique(dataset(pd.concat([train, test]), test).copies[:, 0])) == len(test)


@pytest.mark.parametrize("kinds", [1, 2, 12])
def test_a_few_kinds_of_row_whose_labels_vary_are_no_leak(kinds):
    random = np.random.default_rng(0)
    designs = pd.DataFrame(random.normal(size=(kinds, 5))).add_prefix("f")
    table = designs.iloc[random.integers(kinds, size=400)].assign(y=random.integers(2, size=400))
    assert leaked_targets(*split(table)) == []


@pytest.mark.parametrize("rows", [100, 3000])
def test_columns_that_follow_each_other_make_no_copies(rows):
    first, second = np.random.default_rng(0).random((2, rows))
    for columns in (
        [first, first**2, np.sin(6 * first), np.exp(first)],
        [first, second, first * second, first + second],
    ):
        table = pd.DataFrame(np.transpose(columns)).add_prefix("f").assign(y=first > 0.5)
        assert leaked_targets(*split(table)) == []


@pytest.mark.parametrize("kind", ["exact", "nudged", "reworded"])
@pytest.mark.parametrize("originals", [1, 200])
def test_copies_are_found_when_they_are_three_rows_in_four(kind, originals):
    random = np.random.default_rng(0)
    table = AUSTEN if kind == "reworded" else examples.frames(2, rows=200, width=5)[0]
    copies = table.iloc[np.arange(600) % originals].copy()
    if kind == "reworded":
        copies["text"] = [reworded(text, random) for text in copies["text"]]
    elif kind == "nudged":
        copies[copies.columns.drop("y")] += random.normal(0, 1e-3, (600, 5))
    train, test = split(pd.concat([table, copies]))
    in_train, in_test = dataset(train, test).copies.T
    assert (train.index[in_train] == test.index[in_test]).all()
    assert len(set(in_test)) >= 0.95 * test.index.isin(train.index).sum()


@pytest.mark.parametrize("rows", [60, 1000])
def test_texts_that_share_a_template_are_no_copies(rows):
    random = np.random.default_rng(0)
    templates = [
        "Dear customer, your order {} of {} has been shipped to {} and will arrive within five working days",
        "We are sorry to tell you that payment {} for the {} was refused by your bank in {}, so try another card",
    ]
    labels = random.integers(2, size=rows)
    texts = [templates[label].format(1000 + row, *random.choice(WORDS[:40], 2)) for row, label in enumerate(labels)]
    train, test = split(pd.DataFrame({"text": texts, "y": labels}))
    assert leaked_targets(train, test) == []
    copies = test[:3].assign(text=test["text"][:3].str.upper() + " thanks")
    assert leaked_targets(pd.concat([train, copies]), test) == [0, 1, 2]


def test_a_row_that_is_only_chained_to_a_test_row_does_not_copy_it():
    words = [f"word{number}" for number in range(40)]
    chain = pd.DataFrame({"text": [" ".join(words[start : start + 20]) for start in (0, 4, 8, 12)], "y": "Emma"})
    train, test = pd.concat([AUSTEN[:150], chain[1:]], ignore_index=True), pd.concat([chain[:1], AUSTEN[150:]])
    model = DummyClassifier().fit(train[["text"]], train["y"])
    found = Study(model, train, test, "y").duplicates(near=True)
    assert found.loc[[150, 151, 152], "test_row"].tolist() == [0, None, None]


@pytest.mark.parametrize(
    ("settings", "trained"),
    [(None, 100), ({"trained_on_test_copies": False}, 103), ({"trained_on_test_copies": True}, 105), ({}, 105)],
)
def test_a_saved_study_keeps_the_rows_that_its_model_was_fitted_on(settings, trained, tmp_path):
    train, test = examples.frames(2, rows=100, tests=30)
    train = pd.concat([train, test[:2], test[2:5].round(5)], ignore_index=True)
    Study(None, train, test, "y").save(path := tmp_path / "study.datablame")
    if settings is not None:  # As earlier releases wrote them.
        with zipfile.ZipFile(path) as archive:
            members = {name: archive.read(name) for name in archive.namelist()}
        stored = json.loads(members["study.json"])
        del stored["settings"]["left_out"]
        stored["settings"] |= settings
        examples.zipped(path, members | {"study.json": json.dumps(stored)})
    opened = Study.open(path)
    opened.save(tmp_path / "again.datablame")
    for study in (opened, Study.open(tmp_path / "again.datablame")):
        assert len(study.predictions("train")) == trained
        assert any("flatter" in warning for warning in study.warnings) == (trained > 100)
    assert len(opened.corrected(drop=[0]).predictions("train")) == 99


def test_wide_rows_that_differ_in_any_one_cell_are_distinct():
    rows = np.random.default_rng(0).normal(size=(3, 300))[[0, 1, 2, 1, *[0] * 300]]
    rows[4:] += np.eye(300)
    assert distinct_numbers(rows).tolist() == [0, 1, 2, 1, *range(3, 303)]
