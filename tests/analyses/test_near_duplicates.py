import io

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.dummy import DummyClassifier
from sklearn.neighbors import KNeighborsClassifier

from datablame import Study
from tests import examples


def sets_of(table):
    return sorted(sorted(rows) for rows in table.groupby("set").groups.values())


def test_rounded_nudged_and_respelled_rows_are_copies():
    train, test = (frame.assign(town="New York") for frame in examples.frames(2, rows=300, width=6, tests=40))
    copies = train.iloc[:4].set_axis(range(300, 304))
    copies.iloc[0, :6] = copies.iloc[0, :6].astype(float).round(2)
    copies.loc[301, "f3"] += 1e-4
    copies.loc[302, ["town", "y"]] = " new  YORK", 1 - copies.loc[302, "y"]
    test.iloc[7] = train.iloc[9]
    test.loc[7, "f0"] += 1e-4
    found = Study(None, pd.concat([train, copies]), test, "y").duplicates(near=True)
    assert sets_of(found) == [[0, 300], [1, 301], [2, 302], [3, 303], [9]]
    assert found.index[found["conflict"]].tolist() == [2, 302]
    assert found["test_row"].dropna().to_dict() == {9: 7}
    assert not found.loc[[0, 1, 9], "exact"].any() and found.loc[3, "exact"]


@pytest.mark.parametrize("width", [1, 2, 5])
def test_rows_that_are_close_by_chance_are_not(width):
    train, test = examples.problem("numbers", rows=3000, width=width, tests=500)
    assert Study(None, train, test).duplicates(near=True).empty


def test_leaks_are_weighed_by_the_metric_without_them():
    (x, y), (x_test, y_test) = examples.problem(2, rows=200, width=5, tests=100)
    x_test[:40], y_test[:40] = x[:40] + 1e-4, y[:40]
    model = KNeighborsClassifier(1).fit(x, y)
    found = Study(model, (x, y), (x_test, y_test), metric="accuracy").duplicates(near=True)
    assert found.attrs["leaked_targets"] == list(range(40))
    with_them, without = model.score(x_test, y_test), model.score(x_test[40:], y_test[40:])
    assert f"accuracy is {with_them:.3g} with them and {without:.3g} without" in found.attrs["notes"][-1]


def test_texts_that_differ_by_a_few_words_are_copies_and_a_shared_footer_is_not_enough():
    table = examples.texts(rare=14)
    words = table.loc[5, "text"].split()
    table.loc[6, "text"] = " ".join([*words[:9], "otherwise", *words[11:]])
    table.loc[8, "text"] = table.loc[7, "text"].upper().replace(" ", ",  ")
    table["text"] += " " + " ".join(f"footer{number}" for number in range(60))
    assert sets_of(Study(None, table, label="label").duplicates(near=True)) == [[5, 6], [7, 8]]


def test_resized_and_recompressed_pictures_are_copies(tmp_path):
    def file(seed, side, kind, **options):
        pixels = np.random.default_rng(seed).integers(256, size=(6, 6, 3), dtype=np.uint8)
        stream = io.BytesIO()
        Image.fromarray(pixels).resize((96, 96)).resize((side, side)).save(stream, kind, **options)
        return stream.getvalue()

    files = {f"{'ab'[seed % 2]}/{seed}.png": file(seed, 96, "PNG") for seed in range(30)}
    files["b/small.jpg"] = file(0, 50, "JPEG", quality=50)
    found = Study(None, examples.zipped(tmp_path / "pictures.zip", files)).duplicates(near=True)
    assert sets_of(found) == [["a/0.png", "b/small.jpg"]] and found["conflict"].all()


def test_a_stock_comment_makes_no_copies_of_rows_that_differ():
    table = examples.texts(rare=14).assign(amount=np.random.default_rng(0).normal(size=120))
    table.loc[:39, "text"] = "no further comment was given by the customer"
    table.loc[51, "text"] = table.loc[50, "text"]
    assert sets_of(Study(None, table, label="label").duplicates(near=True)) == [[50, 51]]


def houses():
    """Three to a street, whose addresses differ by a number."""
    random = np.random.default_rng(0)
    streets = [f"{row} Street{row // 3} Pl, Durham, NC {27000 + row // 3}" for row in range(120)]
    sizes = {"area": random.integers(900, 6000, 120), "bed": random.integers(1, 6, 120), "built": random.random(120)}
    return pd.DataFrame({"address": streets, **sizes, "type": "house", "price": random.normal(size=120)})


@pytest.mark.parametrize("columns", [["area"], ["area", "bed", "built", "type"]])
def test_neighbours_are_separate_houses_and_hide_no_copy(columns):
    table = houses()[["address", *columns, "price"]]
    copies = table.loc[[4, 50]].assign(address=lambda rows: rows["address"] + " USA")
    found = Study(None, pd.concat([table, copies], ignore_index=True), label="price").duplicates(near=True)
    assert sets_of(found) == [[4, 120], [50, 121]]


def test_a_shared_title_is_not_enough_where_one_cell_differs():
    table = houses().rename(columns={"address": "title"})
    table.loc[1] = table.loc[0]
    table.loc[1, "area"] += 900
    assert Study(None, table, label="price").duplicates(near=True).empty


@pytest.mark.parametrize("as_time", [int, lambda second: pd.Timestamp(second, unit="s")])
def test_a_repost_is_a_copy_unless_most_of_its_measurements_differ(as_time):
    random = np.random.default_rng(0)
    table = examples.texts(rare=14).join(pd.DataFrame(random.normal(size=(120, 4))).add_prefix("x"))
    table = table.assign(sent=[as_time(1_700_000_000 + 86_400 * row) for row in range(120)], post_id=range(120))
    kept = {11: ["x0", "x1", "x2", "x3"], 21: ["x0", "x1", "x2"], 31: ["x0"]}
    for row, columns in kept.items():
        table.loc[row, ["text", *columns]] = table.loc[row - 1, ["text", *columns]]
    model = DummyClassifier().fit(table.drop(columns="label"), table["label"])
    assert sets_of(Study(model, table, label="label").duplicates(near=True)) == [[10, 11], [20, 21]]


def test_skewed_columns_make_no_copies_and_coarse_ones_no_leaks():
    random = np.random.default_rng(0)
    labels = random.integers(2, size=500)
    assert Study(None, (random.lognormal(0, 3, (500, 4)), labels)).duplicates(near=True).empty
    coarse = random.integers(3, size=(500, 4))
    found = Study(None, (coarse[100:], labels[100:]), (coarse[:100], labels[:100])).duplicates(near=True)
    assert found.attrs["by_chance"] and not found.attrs["leaked_targets"]
    exact = Study(None, (coarse[100:], labels[100:]), (coarse[:100], labels[:100])).duplicates()
    assert exact["test_row"].count() and not any("test data" in note for note in exact.attrs["notes"])
