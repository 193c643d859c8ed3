"""A column of dates is read alike whichever cell comes first."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from datablame import Study
from datablame.data.dates import as_dates

MOMENTS = pd.Series(pd.date_range("2023-05-01 13:00", periods=60, freq="175h", unit="us"))
DAYS = ["%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%y", "%d %b %Y", "%d-%B-%y", "%b %d, %Y", "%B %d %Y"]
DAYS += ["%a, %d %b %Y", "%A, %B %d, %Y"]
TIMES = ["", " %H:%M", " %I:%M %p", ", %I:%M:%S %p", "T%H:%M:%S.%fZ", " %H:%M:%S UTC"]


@pytest.mark.parametrize("day", DAYS)
def test_the_first_cell_does_not_matter(day):
    for time in TIMES:
        text = MOMENTS.dt.strftime(day + time).str.replace(r"\b0(\d:\d\d [AP]M)$", r"\1", regex=True)
        expected = MOMENTS if time else MOMENTS.dt.normalize()
        for first in (0, 1, 5, 30):
            order = np.roll(np.arange(60), -first)
            pd.testing.assert_series_equal(as_dates(text[order]), expected[order])


def test_zones_gaps_and_what_is_no_date():
    found = as_dates(pd.Series(["2024-03-31 01:30+01:00", None, " 2024-03-31T03:30:00+0200", "3 Sept 2024"]))
    assert found.astype(object).map(str).tolist() == [
        *("2024-03-31 00:30:00", "NaT", "2024-03-31 01:30:00", "2024-09-03 00:00:00")
    ]
    for cells in (["2024-02-30"], ["13/01/2024", "01/13/2024"], ["0.10.2"], ["12 Main 1999"], ["2024-01-01 25:00"]):
        assert as_dates(pd.Series(cells)) is None


def table(last=None):
    dates = MOMENTS if last is None else MOMENTS.where(MOMENTS.index % 9 > 0, np.datetime64(last, "us"))
    return pd.DataFrame({"seen": dates, "x": np.arange(60) % 7, "y": np.arange(60) + np.arange(60) % 5})


@pytest.mark.parametrize(
    ("last", "layout", "footer", "columns"),
    [
        (None, "%d %b %Y %H:%M", "", 3),
        (None, "%m/%d/%Y %I:%M %p", "", 3),
        (None, None, "Exported by the sales system\n", 3),
        (None, None, "\nSource: Acme\n# 60 rows\n", 2),
        ("9999-12-31", None, "", 3),
        ("9999-12-31", "%d/%m/%Y %H:%M", "", 3),
    ],
)
def test_the_default_model_gets_the_days(last, layout, footer, columns, tmp_path):
    rows = table(last)[["seen", "y", "x"][:columns]]
    (tmp_path / "rows.csv").write_text(rows.to_csv(index=False, date_format=layout) + footer)
    days = rows.assign(seen=rows["seen"].to_numpy().astype(float) / 86_400e6)
    expected = Study(None, days, label="y").predictions()
    for data in (rows, tmp_path / "rows.csv"):
        pd.testing.assert_frame_equal(Study(None, data, label="y").predictions(), expected)
    timed = Study(None, tmp_path / "rows.csv", label="y", time="seen", ignore=[]) if columns == 3 else None
    assert timed is None or rows["seen"][timed.predictions().index].min() > rows["seen"].median()


def test_a_footer_stays_in_the_corrected_file(tmp_path):
    lines = [*table().to_csv(index=False).splitlines(keepends=True), "Source: Acme\n"]
    (tmp_path / "rows.csv").write_text("".join(lines))
    study = Study(None, tmp_path / "rows.csv", label="y")
    study.export(tmp_path / "out.csv", drop=[59])
    assert (tmp_path / "out.csv").read_text() == "".join(lines[:60] + lines[61:])
    assert "skipped the text below the table: 'Source: Acme'" in study.notices[0]


def test_a_model_gets_the_last_of_all_dates(tmp_path):
    rows = table("9999-12-31")
    years = FunctionTransformer(lambda frame: np.c_[frame["seen"].dt.year, frame["x"]])
    model = make_pipeline(years, Ridge()).fit(rows[["seen", "x"]], rows["y"])
    rows.to_csv(tmp_path / "rows.csv", index=False)
    predicted = Study(model, tmp_path / "rows.csv", label="y").predictions()["predicted"]
    np.testing.assert_allclose(predicted, model.predict(rows[["seen", "x"]]))
