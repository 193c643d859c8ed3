"""The index is built once, resumes, spreads over a cluster, and holds one block at a time."""

import tracemalloc

import numpy as np
import pytest
import torch
from distributed import Client, LocalCluster

from datablame import Recipe, Study, TooLargeError, progress
from datablame.models.torch.gradients.projection import NetworkProjection
from datablame.numerics.low_rank_inverse import leading_eigenvectors
from tests import examples
from tests.oracles import nets


@pytest.fixture
def indexed(monkeypatch):
    """The training rows whose gradients have been taken."""
    rows, of_train = [], NetworkProjection.of_train
    monkeypatch.setattr("datablame.estimators.gradient_index.BLOCK_ROWS", 10)
    monkeypatch.setattr(NetworkProjection, "of_train", lambda self, some: rows.extend(some) or of_train(self, some))
    return rows


def study_of(rows=45, **arguments):
    torch.manual_seed(0)
    return Study(nets.mlp(3, 3), *examples.problem(3, rows=rows), **arguments)


def test_building_announces_its_cost_resumes_and_is_not_repeated_for_a_new_question(indexed):
    updates = []

    def stop_half_way(update):
        if update.stage == "Indexing the gradients":
            updates.append((update, len(indexed)))
            if update.fraction > 0.5:
                raise progress.Stopped(update)

    with pytest.raises(progress.Stopped), progress.listening(stop_half_way):
        study_of().influence("gradient-index", targets=[0])
    assert updates[0][0].seconds_left > 0 == updates[0][1]
    assert 0 < len(indexed) < 45
    study = study_of()
    for question in ({"targets": [0]}, {"targets": [1]}, {"joint": True, "measure": "auc"}, {"damping": 1.0}):
        study.influence("gradient-index", **question)
    study.self_influence("gradient-index")
    assert sorted(indexed) == list(range(45))


def test_without_preconditioning_it_is_tracin_at_the_final_weights():
    model = nets.mlp(3, 3)
    study = Study(model, *examples.problem(3, rows=23), checkpoints=[model.state_dict()], parameters="0")
    exact = study.influence("tracin").values
    scores = study.influence("gradient-index", precondition=False)
    np.testing.assert_allclose(scores.values, exact, atol=1e-4 * np.abs(exact).max())
    assert f"in {sum(tensor.numel() for tensor in model[0].parameters())} parameters" in scores.notes[0]


def test_an_index_that_the_cache_cannot_hold_is_refused(monkeypatch):
    monkeypatch.setattr("datablame.store.cache.limit", lambda: 100)
    with pytest.raises(TooLargeError, match="DATABLAME_CACHE_MB"):
        study_of().influence("gradient-index")


def test_the_leading_eigenvectors_give_the_damped_inverse():
    random = np.random.default_rng(0)
    rows = (random.normal(size=(200, 60)) * 0.7 ** np.arange(60)).astype(np.float32)
    inverse = leading_eigenvectors(lambda vectors: vectors @ rows.T @ rows, width=60, rank=20, seed=0)
    np.testing.assert_allclose(inverse.solve(np.eye(60), 1.0), np.linalg.inv(rows.T @ rows + np.eye(60)), atol=5e-3)
    assert not len(leading_eigenvectors(np.zeros_like, width=60, rank=20, seed=0).values)


@pytest.mark.slow
def test_memory_stays_level_as_rows_grow():
    def peak(rows):
        net = torch.nn.Sequential(torch.nn.Linear(3, 100), torch.nn.Linear(100, 100), torch.nn.Linear(100, 3))
        study = Study(net, *examples.problem(3, rows=rows))
        assert study.warnings is not None
        tracemalloc.start()
        study.influence("gradient-index", targets=[0])
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(4000) < 1.2 * peak(500)


@pytest.mark.slow
def test_a_cluster_builds_the_same_index_of_a_language_model(tmp_path, monkeypatch):
    from tests import tiny_transformers as tiny

    def values(home, scheduler):
        monkeypatch.setenv("DATABLAME_HOME", str(tmp_path / home))
        model, rows = tiny.with_lora(tiny.gpt(), "CAUSAL_LM"), (tiny.dialogues(300), tiny.dialogues(2, seed=1))
        return Study(model, *rows, tokenizer=tiny.gpt_tokenizer(), scheduler=scheduler).influence().values

    with (
        LocalCluster(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster,
        Client(cluster) as client,
    ):
        on_cluster = values("cluster", client)
        assert sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) == 3
    np.testing.assert_allclose(on_cluster, values("local", None), atol=1e-4 * np.abs(on_cluster).max())


def test_it_is_a_convolutional_networks_default_unless_an_option_asks_for_trak():
    torch.manual_seed(0)
    net = torch.nn.Sequential(torch.nn.Conv2d(1, 2, 2), torch.nn.Flatten(), torch.nn.Linear(8, 3))
    study = Study(net, *examples.problem(3, rows=20, width=9), recipe=Recipe(epochs=1))
    assert study.influence().method == study.self_influence().method == "gradient-index"
    assert (
        study.influence(refits=2).method == study.influence(joint=True, measure="auc", temperature=1).method == "trak"
    )
