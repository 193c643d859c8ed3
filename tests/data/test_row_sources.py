import numpy as np
import pytest
from scipy import sparse

from datablame import Recipe, Study
from datablame.data.row_sources import as_row_source, spread_sample
from tests import examples
from tests.oracles import nets

VALUES = np.arange(30.0).reshape(10, 3)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix, sparse.coo_array])
@pytest.mark.parametrize("positions", [slice(2, 5), slice(None, None, 4), np.array([7, 0, 7])])
def test_a_source_reads_and_selects_as_an_array_is_indexed(form, positions):
    source = as_row_source(form(VALUES))
    selected = source.select(positions)
    assert (source.shape, selected.shape) == ((10, 3), (3, 3))
    np.testing.assert_array_equal(source.read(positions), VALUES[positions])
    np.testing.assert_array_equal(selected.read(slice(1, None)), VALUES[positions][1:])


def test_a_sample_runs_from_the_first_row_to_the_last_and_repeats_none():
    np.testing.assert_array_equal(spread_sample(as_row_source(VALUES), 4), VALUES[[0, 3, 6, 9]])
    np.testing.assert_array_equal(spread_sample(as_row_source(VALUES), 50), VALUES)


class FileSource:
    """Rows that stay in a file. It holds their numbers alone."""

    def __init__(self, path, numbers):
        self.path = path
        self.numbers = numbers
        self.shape = (len(numbers), np.load(path, mmap_mode="r").shape[1])

    def read(self, positions):
        return np.asarray(np.load(self.path, mmap_mode="r")[self.numbers[positions]])

    def select(self, positions):
        return FileSource(self.path, self.numbers[positions])


class LookUp:
    """A preprocessor from a column of row numbers to those rows of a file."""

    def __init__(self, path):
        self.path = path

    def transform(self, features):
        return FileSource(self.path, np.asarray(features)[:, 0].astype(int))


@pytest.fixture
def read_sizes(monkeypatch):
    """How many rows each read of a `FileSource` has returned."""
    sizes = []
    read = FileSource.read

    def recorded_read(source, positions):
        rows = read(source, positions)
        sizes.append(len(rows))
        return rows

    monkeypatch.setattr(FileSource, "read", recorded_read)
    return sizes


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("influence-function", {"solver": "ekfac"}),
        ("trak", {}),
        ("tracin", {}),
        ("hydra", {"form": "hessian-free"}),
        ("representer", {}),
    ],
)
def test_a_source_that_never_holds_all_rows_scores_as_the_same_rows_in_memory(method, options, read_sizes, tmp_path):
    train, test = examples.problem(3, rows=5000)
    np.save(tmp_path / "rows.npy", np.vstack([train[0], test[0]]))
    numbers = np.arange(5006.0)[:, None]
    net = nets.fit(nets.mlp(3, 3), *train)[0]
    recipe = Recipe(epochs=1, batch_size=250)
    look_up = LookUp(tmp_path / "rows.npy")
    on_file = Study(net, (numbers[:5000], train[1]), (numbers[5000:], test[1]), preprocessor=look_up, recipe=recipe)
    in_memory = Study(net, train, test, recipe=recipe)
    for ask in (Study.influence, Study.self_influence):
        np.testing.assert_allclose(ask(on_file, method, **options).values, ask(in_memory, method, **options).values)
    assert max(read_sizes) < 5000 / 2
    assert sum(read_sizes) >= 5000
