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
