"""Our predictions are the model's own on its DataFrame: from that, from each file, and after saving and opening."""

from functools import partial

import catboost
import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

from datablame import Study

SPELLINGS = [
    ["007", "07", "7", "120"],
    ["true", "false"],
    ["TRUE", "true", "False"],
    ["NA", "EU", "AS"],
    ["None", "Mild", "null", "?"],
    ["NA", "1", "2"],
    ["1.1", "1.10", "1e3"],
    ["nan", "Red", "red"],
    ["5%", "10%", "+44"],
    ["2024-01-05", "2024-02-20"],
    ["9007199254740993", "9007199254740992"],
    [30, 10, 20],
    [True, False],
]
ROWS = 120


def write_arff(table, path):
    def cell(value):
        return "?" if pd.isna(value) else f"'{value}'" if isinstance(value, str | bool) else repr(value)

    kinds = {name: "real" if column.dtype.kind in "if" else "string" for name, column in table.items()}
    lines = ["@relation rows", *(f"@attribute {name} {kind}" for name, kind in kinds.items()), "@data"]
    path.write_text("\n".join(lines + [",".join(map(cell, row)) for row in table.astype(object).to_numpy().tolist()]))


WRITERS = {
    "csv": partial(pd.DataFrame.to_csv, index=False),
    "commas.csv": partial(pd.DataFrame.to_csv, index=False, sep=";", decimal=","),
    "tsv.gz": partial(pd.DataFrame.to_csv, index=False, sep="\t"),
    "xlsx": partial(pd.DataFrame.to_excel, index=False, engine="openpyxl"),
    "jsonl": partial(pd.DataFrame.to_json, orient="records", lines=True),
    "parquet": pd.DataFrame.to_parquet,
    "arff": write_arff,
}


def draw(random, spellings, gap_share):
    """Columns in which every value, and a gap too, has an effect of its own; and labels."""
    table, effects = pd.DataFrame({"size": random.normal(size=ROWS).round(2)}), np.zeros(ROWS)
    for number, values in enumerate(spellings):
        gap = [np.nan, None][random.integers(2)] if isinstance(values[0], bool) else np.nan
        codes = np.where(random.random(ROWS) < gap_share, len(values), random.integers(len(values), size=ROWS))
        table[f"c{number}"] = pd.Series([*values, gap], dtype=object)[codes].reset_index(drop=True).infer_objects()
        effects += random.permutation(np.linspace(-3, 3, len(values) + 1))[codes]
    return table, (effects - np.median(effects) + table["size"] + random.logistic(size=ROWS) > 0).astype(int)


def as_categories(table, random):
    """In an order of the user's own."""
    coded = table.drop(columns="size")
    orders = {name: column.dropna().drop_duplicates().tolist() for name, column in coded.items()}
    return table.assign(**{name: pd.Categorical(table[name], orders[name]) for name in coded})


def one_hot(table, random):
    encoder = OneHotEncoder(handle_unknown="ignore")
    if random.integers(2) and not any(column.dtype == bool for _, column in table.items()):
        encoder = make_pipeline(SimpleImputer(strategy="most_frequent"), encoder)
    columns = make_column_transformer(*((encoder, [name]) for name in table.columns[1:]), remainder="passthrough")
    return make_pipeline(columns, LogisticRegression()), table


def flags_as_numbers(table):
    """XGBoost has no categories of True and False, or of fractions."""
    return [name for name, column in table.items() if pd.api.types.infer_dtype(column) in ("boolean", "floating")]


def extreme(table, random):
    numbers = flags_as_numbers(table)
    table = as_categories(table, random).assign(**table[numbers].astype(float))
    return xgboost.XGBClassifier(n_estimators=8, enable_categorical=True, n_jobs=1), table


def light(table, random):
    model = lightgbm.LGBMClassifier(n_estimators=8, min_child_samples=3, min_data_per_group=3, verbose=-1, n_jobs=1)
    return model, as_categories(table, random)


def cat(table, random):
    names = list(table.columns[1:])
    table = table.assign(**{name: table[name].map(str, na_action="ignore").fillna("") for name in names})
    settings = {"iterations": 12, "depth": 3, "learning_rate": 0.5, "one_hot_max_size": 9, "thread_count": 1}
    return catboost.CatBoostClassifier(cat_features=names, verbose=0, allow_writing_files=False, **settings), table


def histogram(table, random):
    return HistGradientBoostingClassifier(max_iter=8, min_samples_leaf=3), as_categories(table, random)


def check(model, table, labels, folder, formats, saves=()):
    expected, rows = model.predict_proba(table), table.assign(y=labels)
    for name in formats:
        data = rows
        if name != "DataFrame":
            WRITERS[name](rows, data := folder / f"rows.{name}")
        studies = [Study(model, data, label="y")]
        if name in saves:
            studies[0].save(folder / "study")
            studies.append(Study.open(folder / "study", trust=True))
        for study in studies:
            context = study._context  # Not through the cache, which the two may share.
            found = context.model.predictor.predict(context.model_inputs.train).probabilities
            np.testing.assert_allclose(found, expected, atol=1e-6, err_msg=f"{name}\n{table.head(9)}")


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (8, 10, 11))])
@pytest.mark.parametrize("kind", [one_hot, extreme, light, cat, histogram])
def test_any_table_reaches_the_model_as_it_was_fitted(kind, seed, tmp_path):
    random = np.random.default_rng([seed, *kind.__name__.encode()])
    spellings = [SPELLINGS[position] for position in random.permutation(len(SPELLINGS))[:4]]
    table, labels = draw(random, spellings, gap_share=random.choice([0, 0.15, 0.15]))
    model, table = kind(table, random)
    check(model.fit(table, labels), table, labels, tmp_path, ["DataFrame", *WRITERS], saves=["DataFrame", "commas.csv"])


@pytest.mark.parametrize("kind", [extreme, light, cat])
def test_007_true_na_and_none_are_categories_of_a_booster(kind, tmp_path):
    random = np.random.default_rng(0)
    spellings = [["007", "012", "100"], ["true", "false"], ["NA", "EU"], ["None", "Mild"]]
    table, labels = draw(random, spellings, gap_share=0)
    model, table = kind(table, random)
    check(model.fit(table, labels), table, labels, tmp_path, ["csv"])


@pytest.mark.parametrize("gap", [np.nan, None])
def test_true_and_false_with_gaps(gap, tmp_path):
    table, labels = draw(np.random.default_rng(0), [[True, False]], gap_share=0.3)
    table["c0"] = table["c0"].where(table["c0"].notna(), gap)
    columns = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["c0"]), remainder="passthrough")
    model = make_pipeline(columns, LogisticRegression()).fit(table, labels)
    check(model, table, labels, tmp_path, ["DataFrame", "commas.csv", "parquet"], saves=["DataFrame", "parquet"])


def test_a_model_that_was_fitted_on_what_pandas_read_gets_that(tmp_path):
    table, labels = draw(np.random.default_rng(0), [["007", "012", "100"], ["NA", "EU"], ["true", "false"]], 0)
    table.assign(y=labels).to_csv(tmp_path / "rows.csv", index=False)
    read = pd.read_csv(tmp_path / "rows.csv").drop(columns="y")
    for kind in (one_hot, light, cat):
        model, fitted_on = kind(read, np.random.default_rng(0))
        confidence = Study(model.fit(fitted_on, labels), tmp_path / "rows.csv", label="y").predictions()["confidence"]
        np.testing.assert_allclose(confidence, model.predict_proba(fitted_on).max(axis=1), atol=1e-6)


def own_code(table):
    grades, prices = table["c1"].map({"None": 0, "Mild": 1}), table["c2"].str.strip("$").astype(float)
    return np.c_[table["c0"].str.startswith("00"), grades, prices, table["c3"] % 2]


def test_the_users_own_code_gets_text_where_it_had_text(tmp_path):
    spellings = [["007", "070"], ["None", "Mild"], ["$1.50", "$2.00"], [1, 2]]
    table, labels = draw(np.random.default_rng(0), spellings, gap_share=0)
    model = make_pipeline(FunctionTransformer(own_code), LogisticRegression()).fit(table, labels)
    check(model, table, labels, tmp_path, ["csv"])
    table.assign(y=labels, c3=table["c3"].map("{:02}".format)).to_csv(tmp_path / "padded.csv", index=False)
    confidence = Study(model, tmp_path / "padded.csv", label="y").predictions()["confidence"]
    np.testing.assert_allclose(confidence, model.predict_proba(table).max(axis=1))


def test_a_test_file_is_read_like_its_training_file(tmp_path):
    table, labels = draw(np.random.default_rng(0), [["007", "012", "A1"]], gap_share=0)
    train, test = table.assign(y=labels)[:90], table.assign(y=labels)[90:].query("c0 != 'A1'").reset_index(drop=True)
    train.to_csv(tmp_path / "train.csv", index=False)
    test.to_csv(tmp_path / "test.csv", index=False)
    from_files = Study(None, tmp_path / "train.csv", tmp_path / "test.csv", label="y")
    pd.testing.assert_frame_equal(from_files.predictions(), Study(None, train, test, label="y").predictions())


def test_a_saved_table_comes_back_cell_for_cell(tmp_path):
    columns = {
        "flags": [True, np.nan, None, pd.NA],
        "counts": [2**60 + 1, None, 3, np.nan],
        "words": ["a", np.nan, None, "NA"],
        "mixed": ["a", 1, pd.NA, None],
    }
    table = pd.DataFrame(columns, dtype=object).assign(
        codes=pd.Categorical([3, 1, None, 3], [3, 9, 1], ordered=True),
        bands=pd.cut([1, 2, 3, 4], [0, 2, 4, 8]),
        x=[0.5, 1, 2, 3],
        y=[0.5, 1, 2, 3],
    )
    Study(None, table, table, label="y", ignore=list(table.columns[:-2])).save(tmp_path / "study")
    saved = Study.open(tmp_path / "study")._context.definition.train.frame
    pd.testing.assert_frame_equal(saved, table)
    assert saved[list(columns)].map(repr).equals(table[list(columns)].map(repr))
