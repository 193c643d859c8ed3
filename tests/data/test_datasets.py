"""A torch dataset or loader, or a Hugging Face dataset, gives the same study as its arrays."""

import numpy as np
import pytest
import torch
from torch.utils import data

from datablame import DataError, Study
from datablame.data.io.loading import as_source
from tests import examples
from tests.oracles import nets


class Stream(data.IterableDataset):
    def __init__(self, items):
        self.items = items

    def __iter__(self):
        return iter(self.items)


def test_datasets_and_loaders_give_the_scores_of_their_arrays(monkeypatch, tmp_path):
    monkeypatch.setattr("datablame.data.io.in_memory._BATCH_ROWS", 7)
    (x, y), test = examples.problem(3, rows=23)
    net, dataset = nets.mlp(3, 3), data.TensorDataset(torch.tensor(x), torch.tensor(y))
    expected = Study(net, (x, y), test).influence().values
    stream = Stream([{"pixel_values": row, "labels": label} for row, label in dataset])
    for rows in (dataset, data.DataLoader(dataset, batch_size=5, shuffle=True, drop_last=True), stream):
        study = Study(net, rows, test)
        np.testing.assert_array_equal(study.influence().values, expected)
    assert isinstance(study._context.definition.train.array.base, np.memmap)
    study.save(tmp_path / "study")
    np.testing.assert_array_equal(Study.open(tmp_path / "study").influence().values, expected)


def test_a_loader_of_a_subset_gives_only_those_rows():
    dataset = data.TensorDataset(torch.arange(10.0)[:, None], torch.arange(10) % 2)
    loader = data.DataLoader(dataset, sampler=data.SubsetRandomSampler([7, 2, 5]))
    assert as_source(loader, "data").array.ravel().tolist() == [2, 5, 7]
    loader = data.DataLoader(dataset, batch_sampler=data.BatchSampler([7, 2, 5], 2, drop_last=False))
    assert as_source(loader, "data").array.ravel().tolist() == [2, 5, 7]


@pytest.mark.parametrize(
    ("items", "message"),
    [
        ([], "no rows"),
        ([(torch.ones(2), 0), (torch.ones(3), 1)], "differ in shape"),
        ([(torch.ones(2), torch.ones(2))], "one label for each row"),
        ([(1, 2, 3)], "pairs, or dicts"),
        ([{"a": torch.ones(2), "b": torch.ones(2)}], "several tensors"),
        ([{"a": 1}, {"b": 1}], "could not be read"),
    ],
)
def test_items_that_are_no_rows_are_refused(items, message):
    with pytest.raises(DataError, match=message):
        as_source(Stream(items), "data")


def test_a_hugging_face_dataset_is_read_as_its_table():
    datasets = pytest.importorskip("datasets")
    columns = {"text": ["a fine film", "a dull plot", "quite poor"], "label": [0, 1, 1]}
    dataset = datasets.Dataset.from_dict(columns)
    for rows in (dataset, dataset.with_format("torch"), dataset.to_iterable_dataset()):
        assert as_source(rows, "data").frame.to_dict("list") == columns
