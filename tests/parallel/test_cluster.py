"""A real scheduler with two worker processes on loopback."""

import numpy as np
import psutil
import pytest
from distributed import Client, LocalCluster
from sklearn.tree import DecisionTreeClassifier

from datablame import OptionError, Study, progress
from tests import examples


def test_values_equal_the_local_ones_also_when_a_worker_is_killed(tmp_path, monkeypatch):
    train, test = examples.problem(2, rows=60)
    model = DecisionTreeClassifier(max_features=2, random_state=0).fit(*train)

    def values(home, scheduler):
        monkeypatch.setenv("DATABLAME_HOME", str(tmp_path / home))
        return Study(model, train, test, scheduler=scheduler).influence("downsampling", models=150).values

    local = values("local", None)
    values_with_refits = Study(model, train, test).influence(refits=4).values
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster,
        Client(cluster) as client,
    ):
        np.testing.assert_array_equal(values("address", cluster.scheduler_address), local)
        assert min(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) > 0
        with_refits = Study(model, train, test, scheduler=client).influence(refits=4).values
        np.testing.assert_array_equal(with_refits, values_with_refits)
        by_metric = Study(model, train, test, scheduler=client).influence("loo", joint=True, measure="accuracy")
        assert np.isfinite(by_metric.values).all()
        victims = [next(iter(cluster.workers.values())).pid]

        def kill_one(update):
            if update.fraction > 0.3 and victims:
                psutil.Process(victims.pop()).kill()

        with progress.listening(kill_one):
            np.testing.assert_array_equal(values("client", client), local)
        assert not victims


def test_a_scheduler_that_is_no_address_is_refused():
    with pytest.raises(OptionError, match="Dask Client"):
        Study(None, *examples.problem(2), scheduler=3)
