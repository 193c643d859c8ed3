"""What each column is worth and how it drifts, against fits and counts by hand."""

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression

from datablame import Study
from datablame.analyses.columns import reliance
from datablame.context import measures


def test_shuffling_a_wide_array_singles_out_the_columns_that_matter(monkeypatch):
    random = np.random.default_rng(0)
    x = random.normal(size=(1600, 600))
    y = 3 * x[:, 17] + 2 * x[:, 444]
    context = Study(LinearRegression().fit(x[:800], y[:800]), (x[:800], y[:800]), (x[800:], y[800:]))._context
    metric, calls, predict = measures.judging_metric(context, None), [], LinearRegression.predict
    monkeypatch.setattr(LinearRegression, "predict", lambda *given: calls.append(1) or predict(*given))
    losses = reliance.losses(context, metric)
    # Shuffling a column adds twice its term's variance to the squared error.
    assert losses.nlargest(2).to_dict() == pytest.approx({17: 18, 444: 8}, rel=0.2)
    assert len(calls) < 150 and losses.isna().sum() > 400
