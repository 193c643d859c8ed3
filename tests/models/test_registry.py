"""A family that is only declared and listed works throughout a study."""

import json
from dataclasses import dataclass

import numpy as np
import pytest
from sklearn.linear_model import Ridge

from datablame import Study
from datablame.data.predictions import Predictions
from datablame.data.rows import Expectations
from datablame.models import registry
from datablame.models.capabilities import Capability
from datablame.models.family import Adapter, Family, FileFormat
from datablame.models.model import Model, Size
from datablame.models.pipeline.bound import PIPELINE
from datablame.store.cache import Cache
from tests import examples


@dataclass
class Constant:
    value: float

    def predict(self, rows):
        return Predictions(np.full(len(rows), self.value), (rows.labels - self.value) ** 2)


class ConstantAdapter(Adapter):
    def recognises(self, model):
        return isinstance(model, Constant)

    def expectations(self, definition):
        return Expectations("regression")

    def bind(self, definition, data, *, seed, cache):
        return Model(
            name="constant",
            loss_name="squared error",
            predictor=definition.model,
            check=list,
            offers={},
            size=Size(),
            reseeded=lambda seed, cache: self.bind(definition, data, seed=seed, cache=cache),
        )

    def dumps(self, model):
        return ".constant", json.dumps({"constant": model.value}).encode()


def test_a_listed_family_opens_its_files_predicts_and_is_saved(monkeypatch, tmp_path):
    file_format = FileFormat(
        suffixes=(".constant",),
        matches=lambda file: file.content.startswith(b'{"constant"'),
        load=lambda file: Constant(json.loads(file.content)["constant"]),
    )
    family = Family(file_formats=(file_format,), adapter=ConstantAdapter())
    monkeypatch.setattr(registry, "FAMILIES", (*registry.FAMILIES, family))
    train, test = examples.problem("numbers")
    (tmp_path / "model.constant").write_text('{"constant": 1.5}')

    Study(tmp_path / "model.constant", train, test).save(tmp_path / "study")

    losses = Study.open(tmp_path / "study").predictions()["loss"]
    assert losses.sum() == pytest.approx(((test[1] - 1.5) ** 2).sum())


def test_a_listed_family_adds_a_capability_to_a_pipeline_and_its_reseeded_copies(monkeypatch):
    seed_of_fit = Capability("the seed")
    family = Family(extend=lambda model: model.with_offers({seed_of_fit: lambda: model.get(PIPELINE).seed}))
    monkeypatch.setattr(registry, "FAMILIES", (*registry.FAMILIES, family))
    train, test = examples.problem("numbers")

    model = Study(Ridge().fit(*train), train, test, seed=3)._context.model

    assert model.get(seed_of_fit) == 3
    assert model.reseeded(7, Cache("reseeded")).get(seed_of_fit) == 7
