"""Two versions against a known list of changes, and scikit-learn's refits."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss

from datablame import DataError, Study
from tests import planted


def versions():
    """Old rows 0-9 are removed, 20-24 edited and a group relabelled, and 100 rows are added."""
    train, test = planted.tables()
    old, new = train[:800], train[10:].copy()
    new.loc[20:24, "b"] += 1
    group = new.index[(new["source"] == "C") & (new["region"] == "south") & (new.index > 24) & (new.index < 800)]
    new.loc[group, "y"] = 1 - new["y"]
    return old, new, test, group


def test_changes_their_effects_and_their_cause():
    old, new, test, group = versions()
    diff = planted.study(new, test).diff(planted.study(old, test))

    def loss(rows):
        return log_loss(test["y"], planted.fit(rows).predict_proba(test[planted.FEATURES]))

    assert diff.rows.groupby("change").groups.keys() == {"added", "removed", "edited", "relabelled"}
    for kind, ids in {
        "added": range(800, 900),
        "removed": range(10),
        "edited": range(20, 25),
        "relabelled": group,
    }.items():
        assert diff.rows.index[diff.rows["change"] == kind].tolist() == list(ids)
    assert (diff.gain.before, diff.gain.after) == pytest.approx((loss(old), loss(new)), rel=1e-4)
    undone = {
        "added": new[new.index < 800],
        "removed": pd.concat([old[:10], new]),
        "relabelled": new.assign(y=old["y"].reindex(new.index).fillna(new["y"]).astype(int)),
    }
    for kind, rows in undone.items():
        assert diff.kinds["retrained"][kind] == pytest.approx(loss(rows) - loss(new), abs=1e-5)
    assert diff.kinds["share"]["relabelled"] == pytest.approx(1, abs=0.2)
    assert set(diff.worst(len(group)).index) == set(group)
    for column, ids in {"b": range(20, 25), "y": group}.items():
        cells = diff.cells[diff.cells["column"] == column]
        assert cells["old"].to_dict() == old[column][ids].to_dict()
        assert cells["new"].to_dict() == new[column][ids].to_dict()
    assert len(diff.cells) == 5 + len(group)
    assert diff.rows["edit"][group[0]] == f"y: {old['y'][group[0]]} → {new['y'][group[0]]}"
    assert diff.causes["rule"][0] == "source = C and region = south" and diff.causes["rows"][0] == group.tolist()
    assert str(diff).startswith("The new version is worse") and "relabelled" in diff._repr_html_()
    assert len(diff.plot().data[1].x) == 4


@pytest.mark.parametrize("has_id", [False, True])
def test_files_that_are_shuffled_and_saved_another_way_match_the_same(tmp_path, has_id):
    old, new, test, group = versions()
    new = new.sample(frac=1, random_state=0)
    old.assign(region=old["region"].str.upper()).round(6).to_csv(
        tmp_path / "old.csv", index=has_id, index_label="key", sep=";"
    )
    new.to_csv(tmp_path / "new.csv", index=has_id, index_label="key")
    study = Study(planted.fit(new), tmp_path / "new.csv", test, label="y", id="key" if has_id else None)
    rows = study.diff(tmp_path / "old.csv").rows
    assert rows["change"].value_counts().to_dict() == {
        "added": 100,
        "relabelled": len(group),
        "removed": 10,
        "edited": 5,
    }
    relabelled = rows[rows["change"] == "relabelled"]
    assert sorted(relabelled["old_id"]) == group.tolist()
    assert relabelled["old_id"].tolist() == (relabelled.index if has_id else new.index[list(relabelled.index)]).tolist()


def test_a_bad_part_of_an_added_batch_and_lost_rows_are_causes():
    train, test = planted.tables(classes=False)
    is_bad = (train.index >= 500) & (train["source"] == "B")
    cause = planted.study(train.assign(y=train["y"] + 6 * is_bad), test).diff(train[:500]).causes.iloc[0]
    assert cause["confirmed"] and cause["rows"] == train.index[is_bad].tolist() and "added rows" in cause["summary"]

    for table in (train, test):
        table["y"] += 3 * table["a"] ** 2
    lost = planted.study(train[train["a"] < 0.5], test).diff(train)
    assert lost.causes["confirmed"][0] and "removals" in lost.summary
    assert lost.rows["score"].mean() < 0


def test_the_edits_that_retraining_blames_lead_whatever_their_scores_and_name_their_cells():
    train, test = planted.tables(classes=False, rows=600, tests=300)
    old, new = train[:400].round(2), train.round(2)
    new.loc[:39, "a"] *= 100
    diff = planted.study(new, test).diff(old)
    assert (diff.rows["score"][:40] > 0).sum() > 5
    assert set(diff.worst(len(diff.causes["rows"][0])).index) == set(diff.causes["rows"][0]) <= set(range(40))
    assert diff.rows["rank"].dropna().sort_values().index.equals(diff.worst(1000).index)
    assert diff.rows["edit"][1] == f"a: {old['a'][1]:g} → {new['a'][1]:g}"


def test_several_cells_a_gap_and_the_end_of_a_long_text_are_told():
    old, test = (rows.round(1).assign(note="word " * 30 + "yes") for rows in planted.tables(rows=60, tests=30))
    old.index = [f"r{number}" for number in range(60)]
    new = old.copy()
    new.loc["r0", ["a", "b", "c", "source"]] = np.nan, 1234567.0, 9.5, "D"
    new.loc["r1", "note"] = "word " * 30 + "no"
    edits = Study(None, new, test, label="y").diff(old).rows["edit"]
    a, b, c = old.loc["r0", planted.FEATURES]
    assert edits["r0"] == f"a: {a:g} → (empty); b: {b:g} → 1234567; c: {c:g} → 9.5; 1 more"
    assert edits["r1"] == "note: …word word yes → …word word no"


def test_the_same_rows_in_another_order_are_no_change():
    train, _ = planted.tables(rows=200)
    diff = Study(None, train, label="y").diff(train.sample(frac=1, random_state=0).reset_index(drop=True))
    assert diff.rows.empty and diff.causes.empty and diff.worst().empty and diff.cells.empty
    assert diff.summary == "The two versions have the same training rows."


def test_without_a_test_set_the_rows_that_stayed_the_same_judge():
    old, _ = planted.tables(classes=False, rows=400)
    new = old.assign(a=old["a"] * np.where(old["source"] == "A", 1000, 1))
    diff = Study(None, new, label="y", ignore="source").diff(old.drop(columns="source"))
    assert diff.summary.startswith("The new version is worse") and diff.causes["rule"][0] == "source = A"


def test_arrays_and_a_missing_feature():
    train, test = planted.tables(rows=200, tests=100)
    x, y = train[planted.FEATURES].to_numpy(), train["y"].to_numpy()
    targets = test[planted.FEATURES].to_numpy(), test["y"].to_numpy()
    rows = Study(None, (x[5:], np.r_[1 - y[5:8], y[8:]]), targets).diff((x, y)).rows
    assert rows["change"].tolist() == ["relabelled"] * 3 + ["removed"] * 5
    assert rows.index.is_unique and rows.index[3] == "0 (old)"
    narrower = Study(None, train.drop(columns="c"), test[:8], label="y").diff(train[3:])
    assert "lacks the feature 'c'" in narrower.summary and len(narrower.rows) == 3
    with pytest.raises(DataError, match="lacks the feature 'c'"):
        Study(None, train, test, label="y").diff(train.drop(columns="c"))


def test_the_new_versions_loss_does_not_depend_on_the_old():
    train, test = planted.tables(rows=300, tests=200)
    study = Study(None, train, test, label="y", ignore=["source", "region"])
    for share in (0.1, 0.5):
        old = train.assign(y=train["y"] ^ (np.arange(300) < share * 300))
        gain = study.diff(old).gain
        assert gain.after == pytest.approx(study.predictions()["loss"].mean())
        assert gain.before == pytest.approx(
            Study(None, old, test, "y", ignore=["source", "region"]).predictions()["loss"].mean()
        )


RESPELLINGS = {
    "True to 1": ({"y": lambda t: t["y"] == 1}, {}),
    "1 to True": ({}, {"y": lambda t: t["y"] == 1}),
    "0 to no": ({}, {"y": lambda t: t["y"].map({0: "no", 1: "yes"})}),
    "No to 0": ({"y": lambda t: t["y"].map({0: "No", 1: "Yes"})}, {}),
    "text to numbers": ({"a": lambda t: t["a"].map("${:.2f}".format)}, {}),
    "yes to a flag": ({"flag": lambda t: np.where(t["flag"], "yes", "no")}, {}),
    "dates": ({"day": lambda t: t["day"].dt.strftime("%d %b %Y")}, {"day": lambda t: t["day"].astype(str)}),
    "distinct strings": ({}, {}),
}


@pytest.mark.parametrize("as_files", [False, True])
@pytest.mark.parametrize("case", RESPELLINGS)
def test_another_spelling_is_no_change(case, as_files, tmp_path):
    table = planted.tables(rows=120, tests=0)[0].round(2)
    table = table.assign(flag=table["b"] > 0, name=[f"n{row}" for row in range(120)])
    table["day"] = pd.Timestamp("2025-01-01") + pd.to_timedelta(np.arange(120) % 40, "D")
    old, new = (table.assign(**columns) for columns in RESPELLINGS[case])
    test = new[:30].assign(b=new["b"] + 1)
    if as_files:
        old.to_csv(old := tmp_path / "old.csv", index=False)
        new.to_csv(new := tmp_path / "new.csv", index=False)
    assert Study(None, new, test, label="y").diff(old).summary == "The two versions have the same training rows."


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"y": lambda t: t["y"] + 1}, "old version has the label 2, and the new one has 0"),
        ({"a": lambda t: np.where(t["a"] > 0, "high", "low")}, "old version has .* in 'a', where the new one has numb"),
        ({"y": np.nan}, "In the old version: "),
    ],
)
def test_an_old_version_that_cannot_be_read_alike_is_refused_with_the_cause(columns, cause):
    train, test = planted.tables(rows=80, tests=40)
    with pytest.raises(DataError, match=cause):
        Study(None, train, test, label="y").diff(train.assign(**columns))


@pytest.mark.parametrize("role", ["line", None])
def test_an_id_or_a_feature_that_only_counts_the_rows_does_not_pair_them(role):
    train, test = planted.tables(rows=200, tests=40)
    old, new, test = (rows.assign(line=np.arange(len(rows)) + 1) for rows in (train, train[3:], test))
    assert Study(None, new, test, label="y", id=role).diff(old).rows["change"].tolist() == ["removed"] * 3


def test_workbooks_are_compared_on_the_sheet_that_is_meant(tmp_path):
    train, test = planted.tables(rows=100, tests=150)
    for name, rows in {"old": train, "new": train[4:]}.items():
        with pd.ExcelWriter(tmp_path / f"{name}.xlsx") as book:
            test.to_excel(book, sheet_name="archive", index=False)
            rows.to_excel(book, sheet_name="june", index=False)
    study = Study(None, tmp_path / "new.xlsx", label="y", sheet="june")
    assert study.diff(tmp_path / "old.xlsx").rows["change"].tolist() == ["removed"] * 4
    with pytest.raises(DataError, match="Both versions are the sheet 'june'"):
        study.diff(tmp_path / "new.xlsx")


def test_a_users_escape_codes_are_not_printed():
    train, test = planted.tables(rows=100, tests=40)
    train, test = (rows.rename(columns={"a": "a\x1b[2J"}) for rows in (train, test))
    old = train.assign(**{"a\x1b[2J": train["a\x1b[2J"] + (train.index < 9), "\x1b]0;x\x07": 1.0 * (train.index % 3)})
    assert "\x1b" not in str(Study(None, train, test, label="y").diff(old))
