import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

from datablame import ModelError, Study
from tests import examples

FEATURES = ["f0", "f1", "f2"]


def table_of(kind):
    table = examples.frames(kind, rows=80)[0]
    return table.assign(site=np.array(list("abc"))[table.index % 3], size=np.exp(table["f2"]))


@pytest.mark.parametrize(
    ("kind", "fit"),
    [
        ("numbers", lambda table: smf.ols("y ~ f0 * C(site) + np.log(size) + bs(f1, df=3)", table)),
        ("numbers", lambda table: smf.ols("y ~ 0 + site + f0", table)),
        ("numbers", lambda table: sm.OLS(table["y"], sm.add_constant(table[FEATURES]))),
        (2, lambda table: smf.glm("y ~ f0 + site", table, family=sm.families.Binomial())),
        (2, lambda table: sm.Logit(table["y"], sm.add_constant(table[FEATURES], prepend=False))),
        ("counts", lambda table: smf.glm("y ~ f0 + f1", table, family=sm.families.Poisson())),
    ],
)
def test_cooks_distance_equals_its_own(kind, fit, tmp_path):
    table = table_of(kind)
    results = fit(table).fit(disp=0)
    Study(results, table, label="y").save(tmp_path / "study")
    study = Study.open(tmp_path / "study", trust=True)
    assert not study.warnings
    np.testing.assert_allclose(
        study.cooks_distance()["cooks_distance"], results.get_influence().cooks_distance[0], rtol=1e-4
    )
    if kind == "numbers":
        refitted = (
            fit(table[5:])
            .fit()
            .predict(table if hasattr(results.model, "formula") else sm.add_constant(table[FEATURES]))
        )
        np.testing.assert_allclose(study.what_if(drop=range(5))["predicted_after"], refitted, atol=1e-6)


@pytest.mark.parametrize("with_constant", [True, False])
def test_an_array_may_come_with_its_constant_or_without(with_constant):
    (x, y), _ = examples.problem("numbers")
    results = sm.OLS(y, sm.add_constant(x)).fit()
    study = Study(results, (sm.add_constant(x) if with_constant else x, y))
    np.testing.assert_allclose(study.predictions()["predicted"], results.fittedvalues)


@pytest.mark.parametrize("levels", [["no", "yes"], ["yes", "no"]])
def test_a_label_of_text_keeps_its_sides(levels):
    table = table_of(2).assign(y=lambda rows: pd.Categorical.from_codes(rows["y"], levels))
    results = smf.glm("y ~ f0 + f1", table, family=sm.families.Binomial()).fit()
    outcome = Study(results, table, label="y").what_if(drop=[0])
    assert (outcome["predicted_before"] == np.where(results.fittedvalues > 0.5, *levels)).all()


@pytest.mark.parametrize(
    ("fit", "words"),
    [
        (lambda table: smf.probit("y ~ f0", table).fit(disp=0), "Probit is not supported"),
        (
            lambda table: smf.glm("y ~ f0", table, family=sm.families.Poisson(), exposure=table["size"]).fit(),
            "exposure",
        ),
        (lambda table: smf.ols("y ~ f0", table), "not fitted"),
    ],
)
def test_other_objectives_are_refused(fit, words):
    with pytest.raises(ModelError, match=words):
        Study(fit(table_of(2)), table_of(2), label="y")


def weights_of(table):
    return np.exp(2 * table["f1"])


@pytest.mark.parametrize("form", ["as fitted", "shuffled file", "saved", "weight column"])
def test_a_weighted_fit_has_cooks_distance_of_its_whitened_rows(form, tmp_path):
    table = table_of("numbers")
    results = smf.wls("y ~ f0 + site", table, weights=weights_of(table)).fit()
    whitened = sm.OLS(results.model.wendog, results.model.wexog).fit()
    if form == "shuffled file":
        table.sample(frac=1, random_state=0).to_csv(tmp_path / "rows.csv", index_label="id", float_format="%.15g")
        study = Study(results, tmp_path / "rows.csv", label="y", id="id")
    elif form == "weight column":
        study = Study(results, table.assign(w=weights_of(table)), label="y", weight="w")
    else:
        study = Study(results, table, label="y")
    if form == "saved":
        study.save(tmp_path / "study")
        study = Study.open(tmp_path / "study", trust=True)
    assert not study.warnings
    found = study.cooks_distance()["cooks_distance"].sort_index()
    np.testing.assert_allclose(found, whitened.get_influence().cooks_distance[0], rtol=1e-4)


def as_text(table):
    return table.assign(y=np.array(["no", "yes"])[table["y"]])


BINOMIAL, POISSON = sm.families.Binomial, sm.families.Poisson


@pytest.mark.parametrize(
    ("table", "fit", "inverse"),
    [
        (table_of("numbers"), lambda rows: smf.wls("y ~ f0", rows, weights=weights_of(rows)), None),
        (table_of("numbers"), lambda rows: sm.WLS(rows["y"], rows[FEATURES], weights=weights_of(rows)), None),
        (
            table_of("counts"),
            lambda rows: smf.glm("y ~ f0", rows, family=POISSON(), var_weights=weights_of(rows)),
            None,
        ),
        (table_of(2), lambda rows: smf.glm("y ~ f0", rows, family=BINOMIAL(), freq_weights=rows.index % 3 + 1), None),
        (as_text(table_of(2)), lambda rows: smf.glm("y ~ f0", rows, family=BINOMIAL(), var_weights=rows["size"]), None),
        (table_of("positive"), lambda rows: smf.ols("np.log(y) ~ f0", rows), np.exp),
        (table_of("counts"), lambda rows: smf.ols("I(np.log(1 + Q('y'))) ~ f0", rows), np.expm1),
        (table_of("positive"), lambda rows: smf.wls("np.log10(y) ~ f0", rows, weights=rows["size"]), lambda z: 10**z),
    ],
)
def test_the_losses_are_its_own_before_and_after_dropping_rows(table, fit, inverse):
    def own_losses(results):
        predicted = results.predict(table if hasattr(results.model, "formula") else table[FEATURES])
        if isinstance(getattr(results, "family", None), sm.families.Binomial):
            return -np.log(np.where(table["y"].isin([1, "no"]), predicted, 1 - predicted))
        if hasattr(results, "family"):
            return results.family.resid_dev(table["y"], predicted) ** 2
        return (table["y"] - (predicted if inverse is None else inverse(predicted))) ** 2

    study = Study(fit(table).fit(), table, label="y")
    assert not study.warnings
    np.testing.assert_allclose(study.predictions()["loss"], own_losses(fit(table).fit()), rtol=1e-6, atol=1e-9)
    outcome = study.what_if(drop=range(9))
    np.testing.assert_allclose(outcome["retrained"], own_losses(fit(table[9:]).fit()), rtol=1e-4, atol=1e-7)


def test_a_corrected_study_keeps_the_weights_of_its_rows():
    table = table_of(2)
    study = Study(smf.glm("y ~ f0", table, family=BINOMIAL(), var_weights=table["size"]).fit(), table, table[:9], "y")
    corrected = study.corrected(drop=[20, 21], relabel={30: 1 - table["y"][30]})
    table.loc[30, "y"] = 1 - table["y"][30]
    rows = corrected._context.raw_rows.train
    np.testing.assert_array_equal(rows.weights, table["size"][rows.ids])
    assert rows.table["y"][30] == table["y"][30] and 20 not in rows.ids


def test_a_log_on_the_left_is_seen_past_gaps_and_may_also_be_stated():
    table = table_of("positive")
    results = smf.ols("np.log(y) ~ f0", table.assign(f0=table["f0"].mask(table.index < 3))).fit()
    for stated in (None, "log"):
        predicted = Study(results, table[3:], label="y", label_transform=stated).predictions()["predicted"]
        np.testing.assert_allclose(predicted, np.exp(results.fittedvalues))


def test_another_left_side_and_rows_with_no_known_weight_are_refused():
    table = table_of("positive")
    for results, words in (
        (smf.ols("np.sqrt(y) ~ f0", table).fit(), r"np\.sqrt\(y\), is neither"),
        (smf.glm("I(y > 7) ~ f0", table, family=BINOMIAL()).fit(), "is neither"),
        (smf.wls("y ~ f0", table[2:], weights=table["size"][2:]).fit(), "none for row 0.*set weight"),
    ):
        with pytest.raises(ModelError, match=words):
            Study(results, table, label="y")


@pytest.mark.parametrize("terms", ["center(f0) - 1", "standardize(f0):f1", "cr(f0, df=4) - 1", "bs(f0, df=6) + site"])
def test_a_refit_learns_a_formulas_means_and_knots_again(terms):
    table = table_of("numbers").sort_values("f0")
    study = Study(smf.ols(f"y ~ {terms}", table).fit(), table, label="y")
    after = study.what_if(drop=table.index[:15])["predicted_after"]
    assert np.isfinite(after).all()  # Also beyond the spline's new range, which statsmodels refuses.
    np.testing.assert_allclose(after[table.index[15:]], smf.ols(f"y ~ {terms}", table[15:]).fit().fittedvalues)
