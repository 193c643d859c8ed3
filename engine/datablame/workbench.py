"""A study's working state: its checked data, its model once that is needed, and its part of the cache."""

import logging
from collections.abc import Hashable, Iterable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from datablame.analyses import dominance
from datablame.data import dataset
from datablame.data.rows import Rows
from datablame.errors import OptionError, listing
from datablame.estimators import bank
from datablame.estimators.declaration import Estimator, Problem, Scores
from datablame.inputs import Inputs
from datablame.models.capabilities import Model, Predictions
from datablame.numerics.arrays import Array
from datablame.parallel import pool
from datablame.store.cache import Cache
from datablame.store.digest import digest


class Workbench:
    def __init__(self, inputs: Inputs, scheduler: object = None) -> None:
        self.pool = pool.choose(scheduler)
        given = inputs.model
        build = partial(
            dataset.build, inputs.train, inputs.test, inputs.roles, hold_out=given.is_fitted_here, seed=inputs.seed
        )
        self.data, roles = build(given.expects)
        if (learned := given.tried_on(self.data, inputs.roles.task)) is not None:
            self.data, roles = build(learned)
        self.inputs = replace(inputs, roles=roles)

    @cached_property
    def _data_cache(self) -> Cache:
        data = self.data
        rows = [
            (part.features, part.labels, part.weights, part.groups, part.times, part.ids)
            for part in (data.train, data.targets)
        ]
        return Cache(digest(data.task, data.classes, rows, self.inputs.seed))

    def complete_inputs(self) -> Inputs:
        """The inputs with the default model trained, if there is to be one."""
        given = self.inputs.model.with_default(self.data, self.inputs.seed, self._data_cache)
        self.inputs = replace(self.inputs, model=given)
        return self.inputs

    @cached_property
    def cache(self) -> Cache:
        return self._data_cache.within(self.complete_inputs().model.fingerprint())

    @cached_property
    def model(self) -> Model:
        return self.complete_inputs().model.adapt(self.data, self.inputs.seed, self.cache)

    @cached_property
    def warnings(self) -> list[str]:
        # The check's advice names columns that are not features, so it depends on the whole table.
        key = ("check", self.data.train.table.columns.tolist())
        found: list[str] = self.cache.remember(key, lambda: {"warnings": np.array(self.model.check(), str)})[
            "warnings"
        ].tolist()
        for warning in found:
            logging.getLogger("datablame").warning(warning)
        return found

    def predictions(self, rows: Rows) -> Predictions:
        key = ("predictions", rows is self.data.train)
        return Predictions(**self.cache.remember(key, lambda: vars(self.model.predictor.predict(rows))))

    def problem(self, places: Array, joint: bool = False) -> Problem:
        return Problem(self.model, self.data, places, joint, self.inputs.seed, self.cache, self.pool)

    def scores(self, estimator: Estimator[Any], options: Any, places: Array | None, joint: bool = False) -> Scores:
        """Influence on the targets at `places`, or self-influence if there are none."""
        checked = self.warnings

        def compute() -> dict[str, Any]:
            method = estimator.own if places is None else estimator.pairwise
            assert method is not None
            scores = method(
                self.problem(np.arange(len(self.data.targets)) if places is None else places, joint), options
            )
            warnings = scores.warnings + (
                dominance.warnings(estimator, options, scores.values, self.data.train.ids) if places is not None else []
            )
            return vars(scores) | {
                "warnings": np.array(warnings, str),
                "notes": np.array(scores.notes, str),
                "unit": scores.unit or estimator.unit,
            }

        key = ("scores", estimator.name, options, places, joint)
        entry = compute() if bank.is_peeking() else self.cache.remember(key, compute)
        return Scores(
            entry["values"],
            checked + entry["warnings"].tolist(),
            entry.get("stderr"),
            str(entry["unit"]),
            entry["notes"].tolist(),
        )


def places_of(ids: Iterable[Hashable] | Hashable, rows: Rows, what: str) -> Array:
    """Positions of row ids. `what` says which rows they should be among."""
    alone = isinstance(ids, str) or not isinstance(ids, Iterable) or (isinstance(ids, tuple) and rows.ids.nlevels > 1)
    wanted = [ids] if alone else list(ids)  # type: ignore[arg-type]
    if any(isinstance(one, bool | np.bool_) for one in wanted):
        raise OptionError(f"Rows are named by id, not by a mask; give ids of {what} such as {listing(rows.ids[:3])}.")
    places = np.asarray(rows.ids.get_indexer(pd.Index(wanted)))
    if (places < 0).any():
        unknown = [one for one, place in zip(wanted, places, strict=True) if place < 0]
        raise OptionError(
            f"There is no row {listing(unknown, 3)} among the {what}; use ids such as {listing(rows.ids[:3])}."
        )
    return places
