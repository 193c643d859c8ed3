import numpy as np
from sklearn.linear_model import Ridge

from tests.oracles import nets
from tests.small_networks import assert_close, fitted


def test_the_last_layer_has_cooks_distance_and_parameter_change():
    net, _, train, _, study = fitted("numbers")
    change, hidden = study.parameter_change(exact=True), nets.outputs_of(net[:2], train[0]).numpy()
    strength = study._context.linear_proxy.head.objective.l2[0] / 2

    def ridge(kept):
        return Ridge(strength, fit_intercept=False).fit(np.c_[hidden, np.ones(30)][kept], train[1][kept]).coef_

    assert_close(change.iloc[4], ridge(np.arange(30)) - ridge(np.arange(30) != 4))
    assert study.cooks_distance()["leverage"].between(0, 1).all()
