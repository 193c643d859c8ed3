from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

from datablame import OptionError, Study
from datablame.plots import changes, cooks_distance, findings, performance, row_bars
from datablame.wording import Scale
from tests import examples


@pytest.fixture
def study():
    train, test = examples.frames("numbers")
    return Study(LinearRegression().fit(train.drop(columns="y"), train["y"]), train, test, label="y")


def test_a_plot_has_the_top_rows_of_its_result(study):
    scores = study.influence()
    target = scores.target_ids[1]
    expected = [*scores.helpful(3, target)["score"], *scores.harmful(3, target)["score"][::-1]]
    np.testing.assert_allclose(scores.plot(3, target).data[1].x, expected)
    memorised = study.self_influence()
    np.testing.assert_allclose(memorised.plot(4).data[1].x, memorised.top(4)["score"])
    comparison = study.compare(["newton-step", "loo"])
    np.testing.assert_allclose(comparison.plot().data[0].x, comparison.table["correlation"][::-1])
    verification = study.verify(scores)
    np.testing.assert_allclose(verification.plot().data[-1].y[1:], verification.removal["harmful"])
    with pytest.raises(OptionError, match="whole number"):
        scores.plot(-1)


def test_the_bars_of_parameter_change_do_not_depend_on_a_columns_unit():
    train = examples.frames("numbers")[0]

    def bars(frame):
        study = Study(LinearRegression().fit(frame.drop(columns="y"), frame["y"]), frame, frame, label="y")
        change = study.parameter_change([0])
        return cooks_distance.parameter_change(change, change.attrs["theta"], change.attrs["spread"]).data[0].x

    assert len(bars(train)) == 3
    np.testing.assert_allclose(bars(train.assign(f0=1000 * train["f0"])), bars(train), rtol=1e-6)


def test_a_cell_of_the_confusion_matrix_carries_its_worst_row():
    predictions = pd.DataFrame({"label": list("aaab"), "predicted": list("abbb"), "loss": [0.1, 1, 2, 0.2]})
    cells, counts = performance.confusion_matrix(predictions).data
    assert list(zip(counts.text, np.ravel(cells.customdata), strict=True)) == [("1", 0), ("2", 2), ("1", 3)]


def test_a_confusion_matrix_of_many_classes_shows_the_most_confused_and_says_so():
    labels = np.r_[np.arange(30).repeat(9), [28] * 3, 20, 28]
    predictions = pd.DataFrame({"label": labels, "predicted": np.r_[labels[:-5], [29] * 3, 21, 19], "loss": 1.0})
    figure = performance.confusion_matrix(predictions, marked=[9 * 25])
    assert {"19", "20", "21", "25", "28", "29"} <= set(figure.layout.yaxis.ticktext)
    assert "12 most confused of 30" in figure.layout.xaxis.title.text
    assert "28 predicted as 29<br>23% of this label" in figure.data[0].hovertext


def test_a_repairs_steps_run_from_the_figure_of_its_sentence_or_from_the_flattered_one():
    def gain(before, after):
        figures = {"before": before, "after": after, "low": 0.0, "high": 0.1}
        return SimpleNamespace(**figures, scale=Scale("loss", is_loss=True), verdict="better", opening="")

    def drawn(*steps):
        taken = [SimpleNamespace(title="A step", gain=gain(*ends), mends_a_leak=leak) for *ends, leak in steps]
        plan = SimpleNamespace(gain=gain(0.3, 0.2), taken=taken, baselines=pd.DataFrame({"after": []}))
        bars = changes.waterfall(plan).data[0]
        return [*bars.base, bars.base[-1] + bars.x[-1]]

    # The first step was judged on more held-out rows than the repair.
    assert drawn((0.5, 0.5, False), (0.3, 0.2, False)) == pytest.approx([0.3, 0.3, 0.2])
    assert drawn((0.1, 0.3, True), (0.3, 0.2, False)) == pytest.approx([0.1, 0.3, 0.2])


def test_a_bar_names_the_cell_that_goes_with_its_score_and_no_id():
    random = np.random.default_rng(0)
    train = pd.DataFrame(random.normal(size=(600, 6))).add_prefix("f")
    train = train.assign(name=[f"n{row}" for row in range(600)], shop=random.choice(list("ABCDEFGHIJKL"), 600))
    train["y"] = train["f0"] + random.normal(0, 0.1, 600) + random.normal(0, 3, 600) * (train["shop"] == "D")
    captions = Study(None, train, train[:50], label="y", ignore=["name"]).self_influence().plot(6).data[2].text
    assert [caption.split("<br>")[1][:7] for caption in captions] == ["shop: D"] * 6
    assert not any("name" in caption for caption in captions)


def test_similar_rows_are_the_nearest_and_never_the_target_itself(study):
    train, test = examples.frames("numbers")
    distances = np.linalg.norm(train.drop(columns="y") - test.drop(columns="y").iloc[1], axis=1)
    similar = study.similar(test.index[1], 4)
    assert similar.index.tolist() == train.index[np.argsort(distances)[:4]].tolist()
    np.testing.assert_allclose(similar["distance"], np.sort(distances)[:4], rtol=1e-5)
    assert similar["y"].tolist() == train["y"][similar.index].tolist()
    alone = Study(LinearRegression().fit(train.drop(columns="y"), train["y"]), train, label="y")
    assert len(rows := alone.similar(train.index[0], 3)) == 3 and train.index[0] not in rows.index
    with pytest.raises(OptionError):
        study.similar("no such row")


def test_bars_of_squared_prices_are_told_in_millions_and_billions():
    rows, scores = pd.DataFrame({"y": [1, 2, 3], "a": [4, 5, 6]}), np.array([3_266_301_133, 7.75e8, -1.036e9])
    figure = row_bars.bars(rows.take, scores, np.arange(3), title="", sides=("hurts", "helps"))
    assert figure.data[1].text == ("+3.27 billion", "+775 million", "-1.04 billion")


def test_a_histogram_marks_a_few_starts_of_its_ranges_and_every_other_bar():
    starts = [f"{start:,}" for start in range(0, 12_000, 1000)]
    names = ["-999", *(f"{start}–" for start in starts), "(empty)"]
    bars = pd.DataFrame({"name": names, "start": ["", *starts, ""], "share": 1 / len(names), "is_odd": False})
    axis = findings.distribution(bars, "price").layout.xaxis
    assert dict(zip(axis.ticktext, axis.tickvals, strict=True)) == {
        "-999": 0,
        "2,000": 2.5,
        "6,000": 6.5,
        "(empty)": 13,
    }
