"""One table as other libraries and programs hold it, each made by its own writer and read back by its own reader."""

import json
import shutil
from functools import partial

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyreadstat
import pytest
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_transformer
from sklearn.datasets import dump_svmlight_file, load_svmlight_file
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

import datablame
from datablame import DataError, OptionError, Study
from datablame.data.io.loading import as_source
from tests import examples

TABLE = examples.penguins().iloc[3::5].reset_index(drop=True).replace("Dream", "Dream Island")
FULL = TABLE.dropna().reset_index(drop=True)


def scores(data, model=None, **options):
    return Study(model, data, **{"label": "species"} | options).influence(joint=True).ranking().sort_index()


def plain(table):
    """Cells as text, whatever types their reader gave them."""
    cells = pd.DataFrame(table).astype(object).reset_index(drop=True)
    return cells.map(lambda x: "" if pd.isna(x) else f"{x:g}" if isinstance(x, int | float) else str(x))


TABLES = {
    "Polars": lambda: pl.from_pandas(TABLE),
    "Polars, lazy, with categories": lambda: (
        pl.from_pandas(TABLE).lazy().cast({"island": pl.Categorical, "species": pl.Enum(sorted(set(TABLE["species"])))})
    ),
    "Polars, as a pair": lambda: (pl.from_pandas(TABLE).drop("species"), pl.from_pandas(TABLE)["species"]),
    "records": partial(TABLE.to_dict, "records"),
    "Arrow": lambda: pa.table(TABLE),
    "Arrow's reader": lambda: pa.table(TABLE).to_reader(),
    "DuckDB": lambda: duckdb.from_df(TABLE).select("* replace (bill_length_mm::decimal(4, 1) as bill_length_mm)"),
    "DuckDB's cursor": lambda: duckdb.connect().register("birds", TABLE).execute("from birds"),
    "nullable types": TABLE.convert_dtypes,
    "Arrow's types": partial(TABLE.convert_dtypes, dtype_backend="pyarrow"),
}


@pytest.mark.parametrize("make", TABLES.values(), ids=TABLES)
def test_another_librarys_table_gives_the_same_scores(make):
    pd.testing.assert_series_equal(scores(make()), scores(TABLE))


@pytest.mark.parametrize("backend", ["numpy_nullable", "pyarrow"])
def test_nullable_types_serve_as_labels_and_in_a_diff_and_come_back(backend, tmp_path):
    numbered = TABLE.assign(species=pd.factorize(TABLE["species"])[0])
    typed = numbered.convert_dtypes(dtype_backend=backend)
    study = Study(None, typed, label="species")
    pd.testing.assert_series_equal(scores(typed), scores(numbered))
    assert study.diff(typed.iloc[:-3]).summary == Study(None, numbered, label="species").diff(numbered[:-3]).summary
    study.export(tmp_path / "out.parquet", drop=[study.predictions("train").index[0]])
    assert pa.parquet.read_schema(tmp_path / "out.parquet").field("body_mass_g").type == pa.int64()


def _with_ratio(table):
    return table.with_columns(ratio=pl.col("bill_length_mm") / pl.col("bill_depth_mm")).fill_null(0)


def _with_ratio_in_pandas(table):
    numbers = table.assign(ratio=table["bill_length_mm"] / table["bill_depth_mm"]).select_dtypes("number")
    return table.assign(**numbers.fillna(0))


def _fitted(first_step, table):
    pytest.importorskip("sklearn", minversion="1.9", reason="An older one cannot itself be fitted on today's Polars.")
    columns = make_column_transformer((OneHotEncoder(), ["island", "sex"]), (StandardScaler(), ["ratio", "year"]))
    features = table[[name for name in table.columns if name != "species"]]
    return make_pipeline(FunctionTransformer(first_step), columns, LogisticRegression()).fit(features, table["species"])


@pytest.mark.parametrize("given", ["frame", "file", "saved study"])
def test_a_model_that_was_fitted_on_polars_gets_polars(given, tmp_path):
    frame = pl.from_pandas(TABLE)
    frame.write_csv(tmp_path / "table.csv")
    model, test = _fitted(_with_ratio, frame), FULL.iloc[::4].assign(year=2011).reset_index(drop=True)
    study = Study(model, tmp_path / "table.csv" if given == "file" else frame, pl.from_pandas(test), label="species")
    if given == "saved study":
        study.save(tmp_path / "study.datablame")
        study = Study.open(tmp_path / "study.datablame", trust=True)
    twin = Study(_fitted(_with_ratio_in_pandas, TABLE), TABLE, test, label="species")
    np.testing.assert_allclose(study.self_influence().values, twin.self_influence().values, rtol=1e-6)
    pd.testing.assert_frame_equal(study.what_if(drop=[1, 2, 3]), twin.what_if(drop=[1, 2, 3]))


def test_a_repair_hands_back_the_types_that_it_was_given():
    typed = FULL.convert_dtypes()
    repair = Study(None, typed, label="species").repair()
    assert repair.data.dtypes.equals(typed.dtypes)
    assert repair.apply(pl.from_pandas(typed)).equals(pl.from_pandas(typed))


def test_a_booster_that_was_fitted_on_polars():
    frame = pl.from_pandas(TABLE).drop("sex", "island")
    model = LGBMClassifier(n_estimators=5, min_child_samples=5, verbose=-1).fit(frame.drop("species"), frame["species"])
    study = Study(model, frame, label="species")
    np.testing.assert_allclose(
        study.predictions()["confidence"], model.predict_proba(frame.drop("species")).max(axis=1)
    )
    assert study.influence(targets=[0]).ranking().any()
    assert not study.warnings


def _with_nan_filled(table):
    return _with_ratio(table.fill_nan(30))


@pytest.mark.parametrize("given", ["frame", "lazy frame", "file", "saved study"])
def test_a_model_gets_nan_where_polars_had_nan_and_null_where_it_had_null(given, tmp_path):
    frame = pl.from_pandas(FULL).with_columns(
        bill_length_mm=pl.when(pl.col("year") > 2007).then("bill_length_mm").otherwise(np.nan),
        year=pl.when(pl.col("sex") == "male").then(pl.col("year") / 1),
    )
    frame.write_parquet(path := tmp_path / "table.parquet")
    model = _fitted(_with_nan_filled, frame)
    study = Study(model, {"file": path, "lazy frame": frame.lazy()}.get(given, frame), label="species")
    if given == "saved study":
        study.save(tmp_path / "study.datablame")
        study = Study.open(tmp_path / "study.datablame", trust=True)
    np.testing.assert_allclose(
        study.predictions()["confidence"], model.predict_proba(frame.drop("species")).max(axis=1)
    )


def test_scikit_learns_booster_gets_polars_whose_null_is_a_category_to_it():
    pytest.importorskip("sklearn", minversion="1.9", reason="An older one cannot itself be fitted on today's Polars.")
    frame = pl.from_pandas(FULL).select(
        "species", "year", pl.col("island").replace("Biscoe", None).cast(pl.Categorical)
    )
    model = HistGradientBoostingClassifier(max_iter=5, min_samples_leaf=5).fit(frame.drop("species"), frame["species"])
    study = Study(model, frame, label="species")
    np.testing.assert_allclose(
        study.predictions()["confidence"], model.predict_proba(frame.drop("species")).max(axis=1)
    )
    assert study.influence(targets=[0]).ranking().any()
    assert not study.warnings


def test_polars_names_rows_by_a_mask_or_by_ids():
    frame = pl.from_pandas(TABLE).with_columns(name=pl.format("bird {}", pl.int_range(pl.len())))
    study = Study(None, frame, label="species", id="name")
    targets = study.predictions().index
    wanted = [name for name in frame.filter(pl.col("sex") == "male")["name"] if name in targets]
    for given in (frame["sex"] == "male", pl.Series(wanted)):
        np.testing.assert_array_equal(study.influence(targets=given).values, study.influence(targets=wanted).values)
    with pytest.raises(OptionError, match="mask has 9 rows"):
        study.influence(targets=frame["year"][:9] > 0)


def _write_sav(path):
    codes, names = pd.factorize(TABLE["species"])
    pyreadstat.write_sav(TABLE.assign(species=codes), path, variable_value_labels={"species": dict(enumerate(names))})


def _spaced(path):
    lines = TABLE.to_csv(sep="|", index=False, na_rep="?").replace("Dream Island", '"Dream Island"').splitlines()
    title = "Penguins of three islands, as they were measured from the year 2007 to 2009\n" * (path.suffix == ".dat")
    path.write_text(title + "".join(" " + line.replace("|", "\t", 1).replace("|", "   ") + " \n" for line in lines))


def _json(orient):
    return partial(TABLE.to_json, orient=orient), partial(pd.read_json, orient=orient)


FILES = {
    "records.json": (partial(TABLE.to_json, orient="records", indent=2), pd.read_json),
    "polars.json": (lambda path: pl.from_pandas(TABLE).write_json(path), pd.read_json),
    "lines.json": (
        lambda path: duckdb.from_df(TABLE).query("t", f"copy t to '{path}'"),
        partial(pd.read_json, lines=True),
    ),
    **{f"{orient}.json": _json(orient) for orient in ("columns", "index", "split", "table")},
    "records.json.xz": _json("records"),
    "titled.dat": (_spaced, partial(pd.read_csv, sep=r"\s+", na_values="?", skiprows=1)),
    "json.txt": _json("records"),
    "pandas.feather": (TABLE.to_feather, pd.read_feather),
    "polars.arrow": (
        lambda path: pl.from_pandas(TABLE).cast({"species": pl.Categorical}).write_ipc(path),
        lambda path: pl.read_ipc(path).to_pandas(),
    ),
    "stream.arrow": (
        lambda path: pl.from_pandas(TABLE).write_ipc_stream(path),
        lambda path: pl.read_ipc_stream(path).to_pandas(),
    ),
    "pandas.orc": (TABLE.to_orc, pd.read_orc),
    "pandas.dta": (partial(TABLE.astype({"species": "category"}).to_stata, write_index=False), pd.read_stata),
    "labelled.sav": (_write_sav, pd.read_spss),
    "aligned.data": (_spaced, partial(pd.read_csv, sep=r"\s+", na_values="?")),
    "printed.txt": (
        lambda path: path.write_text(TABLE.replace("Dream Island", '"Dream Island"').to_string()),
        partial(pd.read_csv, sep=r"\s+"),
    ),
    "single.txt": (partial(TABLE.to_csv, sep=" ", index=False), partial(pd.read_csv, sep=" ")),
}


@pytest.mark.parametrize("name", FILES)
def test_a_file_gives_the_same_scores_and_is_corrected_in_its_own_form(name, tmp_path):
    (write, read), out = FILES[name], tmp_path / f"out-{name}"
    write(tmp_path / name)
    pd.testing.assert_series_equal(scores(tmp_path / name), scores(TABLE))
    study = Study(None, tmp_path / name, label="species")
    first, second, *_, last = study.predictions("train").index
    study.export(out, drop=[first, last], relabel={second: "Gentoo"}, drop_columns=["year"], missing={"sex": "male"})
    expected = TABLE.drop(index=[first, last], columns="year").replace("male", None)
    expected.loc[second, "species"] = "Gentoo"
    pd.testing.assert_frame_equal(plain(read(out)), plain(expected))


def test_statas_whole_numbers_stay_whole(tmp_path):
    FULL.to_stata(tmp_path / "in.dta", write_index=False)
    Study(None, tmp_path / "in.dta", label="species").export(tmp_path / "out.dta", drop_columns=["sex"])
    assert pd.read_stata(tmp_path / "out.dta")["year"].dtype.kind == "i"


def test_parquet_from_before_columns_had_field_names(tmp_path):
    table = pa.table(FULL)
    described = table.schema.pandas_metadata
    for entry in described["columns"]:
        del entry["field_name"]
    pa.parquet.write_table(table.replace_schema_metadata({"pandas": json.dumps(described)}), tmp_path / "in.parquet")
    Study(None, tmp_path / "in.parquet", label="species").export(tmp_path / "out.parquet", drop_columns=["sex"])
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out.parquet"), FULL.drop(columns="sex"))


def test_an_edited_line_keeps_its_spaces_tabs_and_quotes(tmp_path):
    lines = [f'  {n % 7}.5   {n % 2}    {n * n}.\t"car{n}"\n' for n in range(30)]
    (path := tmp_path / "cars.data").write_text("".join(lines))
    study = Study(None, path, label="1", header=None)
    row = study.predictions("train").query("label == 0").index[0]
    study.export(tmp_path / "out.data", drop_columns=["2"])
    assert (tmp_path / "out.data").read_text() == "".join(f'  {n % 7}.5   {n % 2}\t"car{n}"\n' for n in range(30))
    study.export(tmp_path / "out.data", relabel={row: 1})
    lines[row] = lines[row].replace("   0 ", "   1 ", 1)
    assert (tmp_path / "out.data").read_text() == "".join(lines)


def _as_spark_does(folder):
    folder.mkdir()
    for number, part in enumerate((TABLE[:40], TABLE[40:], TABLE[:0])):
        part.to_parquet(folder / f"part-0000{number}-9f3c.snappy.parquet", index=False)
    for name in ("_SUCCESS", "._SUCCESS.crc", "_committed_1.json"):
        (folder / name).write_text("{}")


FOLDERS = {
    "Spark": _as_spark_does,
    "pandas": partial(TABLE.to_parquet, partition_cols=["year", "species"]),
    "Polars": lambda folder: pl.from_pandas(TABLE).write_parquet(folder, partition_by=["island", "sex"]),
    "DuckDB": lambda folder: duckdb.from_df(TABLE).write_csv(str(folder), partition_by=["island", "sex"]),
}


@pytest.mark.parametrize("write", FOLDERS.values(), ids=FOLDERS)
def test_a_folder_of_parts_is_one_table(write, tmp_path):
    def in_order(table):
        return plain(table[TABLE.columns]).sort_values(list(TABLE), ignore_index=True)

    write(folder := tmp_path / "train")
    for path in (folder, shutil.make_archive(tmp_path / "packed", "zip", tmp_path, "train")):
        pd.testing.assert_frame_equal(in_order(as_source(path, "data").frame), in_order(TABLE))
    study, expected = Study(None, folder, label="species"), as_source(folder, "data").frame
    row = study.predictions("train").query("label == 'Adelie'").index[0]
    expected.loc[row, "species"] = "Gentoo"
    for name, files in (("out", "out/**/*.parquet"), ("out.parquet", "out.parquet")):
        study.export(tmp_path / name, relabel={row: "Gentoo"})
        pd.testing.assert_frame_equal(in_order(duckdb.sql(f"from '{tmp_path / files}'").df()), in_order(expected))
    with pytest.raises(datablame.StorageError, match="new folder"):
        study.export(folder, relabel={row: "Gentoo"})


def test_a_folder_keeps_its_splits_apart_and_names_files_that_do_not_fit(tmp_path):
    (folder := tmp_path / "train_and_test").mkdir()
    for name, part in (("train-0-of-2", TABLE[::3]), ("train-1-of-2", TABLE[1::3]), ("test-0-of-1", TABLE[2::3])):
        part.to_parquet(folder / f"{name}.parquet")
    study = Study(None, folder, folder, label="species")
    assert (len(study.predictions("train")), len(study.predictions())) == (46, 23)
    TABLE[["sex"]].to_parquet(folder / "train-2-of-2.parquet")
    with pytest.raises(DataError, match="differ in the columns"):
        Study(None, folder, label="species")


@pytest.mark.parametrize("zero_based", [True, False])
def test_libsvm_files_whose_first_and_last_columns_are_empty_in_one(zero_based, tmp_path):
    x, y = np.random.default_rng(0).normal(size=(60, 5)).round(3), np.tile([-1, 1], 30)
    x[50:, [0, -1]] = 0
    dump_svmlight_file(x[:50], y[:50], train := str(tmp_path / "a1a"), zero_based=zero_based, comment="Made up")
    dump_svmlight_file(x[50:], y[50:], test := str(tmp_path / "a1a.t"), zero_based=zero_based)
    model = LogisticRegression().fit(x[:50], y[:50])
    study = Study(model, train, test)
    np.testing.assert_allclose(
        study.influence().values, Study(model, (x[:50], y[:50]), (x[50:], y[50:])).influence().values
    )
    study.export(out := tmp_path / "out", drop=[0], relabel={2: 1}, drop_columns=[1])
    features, labels = load_svmlight_file(out, zero_based=zero_based)
    np.testing.assert_array_equal(features.toarray(), np.delete(x[1:50], 1, axis=1))
    assert labels.tolist() == [1, 1, *y[3:50]]


def test_a_libsvm_file_gets_the_last_columns_that_only_the_model_knows(tmp_path):
    x, y = np.random.default_rng(0).normal(size=(60, 5)).round(3), np.tile([-1, 1], 30)
    x[:, -2:] = 0
    dump_svmlight_file(x, y, path := str(tmp_path / "a1a"), zero_based=False)
    model = LogisticRegression().fit(*load_svmlight_file(path, n_features=5))
    np.testing.assert_allclose(Study(model, path).self_influence().values, Study(model, (x, y)).self_influence().values)


def test_later_edits_to_the_arrays_behind_an_arrow_table_do_not_reach_the_study():
    x, y = np.arange(40.0), np.tile([0, 1], 20)
    study = Study(None, pa.table({"x": x, "y": y}), label="y")
    x[:] = -1
    assert study.repair().data["x"].tolist() == list(range(40))


@pytest.mark.parametrize("line", ["__label__{0} {1}\n", "__label__{0}\t{1}\n", "{1}\t__label__{0}\n"])
def test_fasttext(line, tmp_path):
    table = examples.texts(40)
    table["text"] += ', "or" so'
    lines = [line.format(label, text) for label, text in zip(table["label"], table["text"], strict=True)]
    (path := tmp_path / "reviews.train").write_text("".join(lines))
    pd.testing.assert_frame_equal(as_source(path, "data").frame, table[["label", "text"]])
    study = Study(None, path, encoder="none")
    first, second = study.predictions("train").index[:2]
    other = next(label for label in table["label"] if label != table["label"][second])
    study.export(tmp_path / "out.train", drop=[first], relabel={second: other})
    lines[first], lines[second] = "", line.format(other, table["text"][second])
    assert (tmp_path / "out.train").read_text() == "".join(lines)


def _label_studio(form):
    """Three annotators, of whom the third always says Gentoo and once a class that nobody else knows."""
    tasks, lines = [], []
    for number, row in enumerate(FULL.to_dict("records")):
        answers = {7: (species := row.pop("species")), 8: species, 9: "Gentoo" if number else "Emperor"}
        made = [{"completed_by": 9, "was_cancelled": True, "result": []}]
        for who, answer in reversed(answers.items()):
            result = {"from_name": "kind", "to_name": "bird", "type": "choices", "value": {"choices": [answer]}}
            made.append({"id": len(lines), "completed_by": who, "result": [result], "ground_truth": False})
            about = {"annotator": who, "annotation_id": len(lines), "lead_time": 1.5 + len(lines)}
            lines.append({**row, "id": 100 + number, "kind": answer, **about})
        tasks.append({"id": 100 + number, "annotations": made, "predictions": [], "data": row})
    return pd.DataFrame(lines).to_csv(index=False) if form == "csv" else json.dumps(tasks if form == "json" else lines)


@pytest.mark.parametrize("form", ["json", "min.json", "csv"])
def test_label_studios_annotators_are_votes(form, tmp_path):
    (path := tmp_path / f"project.{form}").write_text(_label_studio(form))
    pd.testing.assert_series_equal(scores(path, label=None), scores(FULL))
    study = Study(None, path, id="id")
    annotators = study.annotators()
    assert annotators["rows"].to_dict() == {9: len(FULL) - 1, 8: len(FULL), 7: len(FULL)}
    assert annotators["wrong_share"].idxmax() == 9
    first, second = study.predictions("train").index[:2]
    study.export(out := tmp_path / f"out.{form}", drop=[first], relabel={second: "Chinstrap"}, drop_columns=["year"])
    expected = FULL.rename(columns={"species": "kind"}).set_axis(FULL.index + 100).drop(index=first, columns="year")
    expected.loc[second, "kind"] = "Chinstrap"
    pd.testing.assert_frame_equal(
        plain(as_source(out, "data").frame.drop(columns="id")[expected.columns]), plain(expected)
    )


def test_label_studios_imported_columns_are_not_taken_for_its_own(tmp_path):
    tasks = json.loads(_label_studio("json"))
    for task in tasks:
        task["data"] |= {"kind": "imported", "created_at": task["data"]["year"]}
    tasks[0]["annotations"] = []
    (path := tmp_path / "project.json").write_text(json.dumps(tasks))
    table = as_source(path, "data").frame
    assert table["created_at"].tolist() == FULL["year"].tolist()
    assert table["kind"].fillna("").tolist() == ["", *FULL["species"][1:]]
    study = Study(None, path)
    study.export(out := tmp_path / "out.json", relabel={study.predictions("train").index[0]: "Chinstrap"})
    assert [task["data"] for task in json.loads(out.read_text())] == [task["data"] for task in tasks]


def test_arff_dates_follow_their_declaration_and_a_line_break_is_no_open_quote(tmp_path):
    header = (
        "@relation r\n@attribute day date \"dd/MM/yyyy'T'HH:mm\"\n@attribute note string\n@attribute y {a,b}\n@data\n"
    )
    (path := tmp_path / "t.arff").write_text(header + "'01/02/2024T09:30','x,y,z\\nu,v,w\\n1,2,3',a\n?,plain,b\n")
    source = as_source(path, "data")
    assert plain(source.frame).to_numpy().tolist() == [
        ["2024-02-01 09:30:00", "x,y,z\nu,v,w\n1,2,3", "a"],
        ["", "plain", "b"],
    ]
    assert not source.notices


@pytest.mark.parametrize("name", ["chats.json", "chats.jsonl", "chats.parquet", "chats.arrow"])
def test_lists_of_messages_stay_whole(name, tmp_path):
    chats = [
        [{"role": "user", "content": 'a "b"\n'}, {"role": "assistant", "content": "é"}] * turns for turns in (1, 2)
    ]
    frame, path = pl.DataFrame({"messages": chats}), tmp_path / name
    writers = {".json": frame.write_json, ".jsonl": frame.write_ndjson, ".parquet": frame.write_parquet}
    writers.get(path.suffix, frame.write_ipc)(path)
    assert (
        as_source(path, "data").frame["messages"].tolist()
        == as_source(frame, "data").frame["messages"].tolist()
        == chats
    )


@pytest.mark.parametrize("form", ["as it is", "by fold", "by id", "Parquet", "one column"])
def test_probabilities_that_were_saved_with_their_index(form, tmp_path):
    table = FULL.assign(name="bird " + FULL.index.astype(str))
    chances = pd.DataFrame(np.random.default_rng(0).dirichlet([1, 1], len(table)))
    saved = {"as it is": chances, "one column": chances[1].rename(0), "by id": chances.set_axis(table["name"])[::-1]}
    saved = saved.get(form, chances.sample(frac=1, random_state=0))
    path = tmp_path / ("p.parquet" if form == "Parquet" else "p.csv")
    (saved.rename(columns=str).to_parquet if form == "Parquet" else saved.to_csv)(path)
    study = Study(None, table, label="sex", probabilities=path, classes=["female", "male"])
    np.testing.assert_allclose(study.predictions()["confidence"], chances.max(axis=1))


NAMED = {
    "ragged.data": ("a b y\n" + "1 2 u\n3 4 v\n" * 9 + "5 u\n1 2 v\n", "Line 20 .* 2 cells between spaces"),
    "names.data": ("bill length mass y\n" + "1 2 u\n3 4 v\n" * 9, "Line 1 .* 4 cells between spaces"),
    "several.txt": ("__label__a __label__b some text\n", "fastText .* several labels"),
    "several.svm": ("1,2 1:0.5\n2 3:1\n", "not valid libsvm"),
    "cut.json": ('[{"y": 1}, {"y": 2}', "not closed"),
    "splits.json": ('{"train": [{"y": 1}], "test": [{"y": 2}]}', "several tables"),
    "spans.json": ('[{"data": {"text": "a"}, "annotations": [{"result": [{"type": "labels"}]}]}]', "spans"),
    "table.pkl": ("anything", r"\.pkl file"),
}


@pytest.mark.parametrize("name", NAMED)
def test_names_the_cause(name, tmp_path):
    (tmp_path / name).write_text(NAMED[name][0])
    with pytest.raises(DataError, match=NAMED[name][1]):
        Study(None, tmp_path / name, label="y")


@pytest.mark.parametrize(("name", "turn"), [("messages", {"role": "user"}), ("conversations", {"from": "human"})])
def test_chats_that_cannot_be_read_name_the_way_in(name, turn):
    with pytest.raises(DataError, match=f"'{name}' holds chats; give a language model"):
        Study(None, [{name: [turn]}] * 9)


def test_a_split_column_beside_test_data_is_noted():
    marked = FULL.assign(part=np.where(FULL.index % 6, "train", "test"))
    notices = Study(None, marked, FULL.assign(year=2011), label="species", split="part").notices
    assert any(f"The {(marked['part'] == 'test').sum()} rows that 'part' marks" in notice for notice in notices)


def test_metrics_by_several_columns():
    study = Study(None, FULL, FULL.assign(year=2011), label="species")
    is_right = study.predictions().eval("label == predicted")
    expected = is_right.groupby([FULL["island"], FULL["sex"]]).mean()
    pd.testing.assert_series_equal(study.metrics(by=["island", "sex"])["accuracy"], expected, check_names=False)
