"""A study's working state: its checked data, its model once that is needed, and its part of the cache."""

import logging
import time
from collections.abc import Hashable, Iterable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from datablame.analyses import changes, dominance
from datablame.data import dataset, doubts, splits
from datablame.data.division import Policy
from datablame.data.rows import Dataset, Rows
from datablame.errors import OptionError, listing
from datablame.estimators import bank, registry
from datablame.estimators.declaration import Estimator, Problem, Scores
from datablame.inputs import Inputs
from datablame.models.capabilities import LAST_LAYER, LINEAR_HEAD, Model, Predictions
from datablame.models.encoders import vectors
from datablame.models.linear_head import LinearHead
from datablame.models.points import Points
from datablame.numerics.arrays import Array
from datablame.parallel import pool
from datablame.store.cache import Cache
from datablame.store.digest import digest
from datablame.store.ranked_targets import RankedTargets


class Workbench:
    def __init__(self, inputs: Inputs, scheduler: object = None) -> None:
        self.scheduler, self.pool = scheduler, pool.choose(scheduler)
        given = inputs.model
        policy = Policy(
            seed=inputs.seed,
            holds_out=given.is_fitted_here,
            drops_test_copies=given.is_fitted_here and not inputs.trained_on_test_copies,
            held_out=inputs.held_out,
        )
        build = partial(
            dataset.build, inputs.train, inputs.test, inputs.roles, policy=policy, trained_on=given.trained_on
        )
        self.read, roles = build(given.expects)
        """The rows as they were read, which is all that it takes to show them."""
        if (learned := given.tried_on(self.read, inputs.roles.task)) is not None:
            self.read, roles = build(learned)
        self.ranked = RankedTargets(self.read.targets, inputs.owner)
        if inputs.ranked_targets:  # What a saved study brings joins this machine's record.
            self.ranked.record(np.intersect1d(inputs.ranked_targets, np.arange(len(self.read.targets))))
            inputs = replace(inputs, ranked_targets=())
        self.inputs = replace(inputs, roles=roles)

    def seen(self) -> Array:
        """A mask of the targets that a ranking saw, or may have seen."""
        return self.ranked.mask() | (self.inputs.ranked_targets is None)

    def inputs_to_save(self) -> Inputs:
        """The complete inputs, with the targets that rankings have seen so far."""
        return replace(self.complete_inputs(), ranked_targets=tuple(np.flatnonzero(self.seen()).tolist()))

    @cached_property
    def embedded(self) -> Dataset:
        """With vectors for texts and pictures. They join the inputs, so that a saved study needs no encoder."""
        read, inputs = self.read, self.inputs
        if not read.media:
            return read
        if inputs.train.vectors is None:
            parts = [read.given] if inputs.test is None else [read.given, read.targets]
            found, notes = vectors.compute(read, parts, inputs.model.settings.encoder, inputs.model.device, inputs.seed)
            sources = {
                name: replace(source, vectors=table.reindex(range(len(source.frame))))
                for name, source, table in zip(("train", "test"), (inputs.train, inputs.test), found, strict=False)
                if source is not None
            }
            inputs = self.inputs = replace(self.inputs, encoding=tuple(notes), **sources)  # type: ignore[arg-type]
        return vectors.attached(read, inputs.train.vectors, inputs.test and inputs.test.vectors)

    @property
    def data(self) -> Dataset:
        """The rows as the model takes them."""
        return self.embedded if self.inputs.model.model is None else self.read

    @property
    def encoding_notes(self) -> list[str]:
        return list(self.inputs.encoding) if self.embedded.media else []

    def used(self, rows: Rows) -> Any:
        """The rows' features, without the columns that the model drops."""
        unused = list(getattr(self.inputs.model.expects, "unused", ()))
        return (
            rows.features.drop(columns=unused) if unused and isinstance(rows.features, pd.DataFrame) else rows.features
        )

    @cached_property
    def doubts(self) -> list[str]:
        unused: frozenset[object] = getattr(self.inputs.model.expects, "unused", frozenset())
        return doubts.find(self.read, unused.union(self.inputs.roles.categories))

    @cached_property
    def points(self) -> Points:
        return Points(self.embedded.given, self.used, self.inputs.seed)

    @cached_property
    def choosing(self) -> Array:
        """Places of the targets that may help to choose a fix. The others judge it."""
        judging = splits.judging_half(self.read.targets, self.inputs.seed)
        return np.flatnonzero(~judging | (not self.read.has_test))

    @property
    def has_head(self) -> bool:
        return self.model.has(LINEAR_HEAD) or self.model.has(LAST_LAYER)

    @cached_property
    def linear_head(self) -> LinearHead:
        """What quick estimates come from: the model, its last layer, or a linear stand-in."""
        return (
            self.model.linear_head()
            if self.has_head
            else changes.stand_in(self.embedded, self.points, self.cache.within(self.encoding_notes))
        )

    @property
    def head_targets(self) -> Rows:
        """The targets as `linear_head` takes them."""
        return (self.data if self.has_head else self.embedded).targets

    def stand_in_notes(self, subject: str) -> list[str]:
        source = "the network's last layer alone" if self.model.has(LAST_LAYER) else "a linear stand-in for the model"
        return [] if self.model.has(LINEAR_HEAD) else [f"{subject} taken from {source}."]

    @cached_property
    def _data_cache(self) -> Cache:
        data = self.data
        rows = [
            (part.features, part.labels, part.weights, part.groups, part.times, part.ids, part.origins)
            for part in (
                (data.train, data.targets) if data.given is data.train else (data.given, data.train, data.targets)
            )
        ]
        return Cache(digest(data.task, data.classes, rows, self.inputs.seed))

    def complete_inputs(self) -> Inputs:
        """The inputs with the default model trained, if there is to be one."""
        data = self.data
        given = self.inputs.model.with_default(data, self.inputs.seed, self._data_cache)
        self.inputs = self.inputs if given is self.inputs.model else replace(self.inputs, model=given)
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
        checked = self.cache.remember(key, lambda: {"warnings": np.array(self.model.check(), str)})
        found: list[str] = self.read.warnings + checked["warnings"].tolist()
        for warning in found:
            logging.getLogger("datablame").warning(warning)
        return found

    def predictions(self, rows: Rows) -> Predictions:
        key = ("predictions", rows is self.data.train)
        return Predictions(**self.cache.remember(key, lambda: vars(self.model.predictor.predict(rows))))

    def problem(self, places: Array, joint: bool = False) -> Problem:
        return Problem(self.model, self.data, places, joint, self.inputs.seed, self.cache, self.pool)

    def scores(
        self,
        estimator: Estimator[Any],
        options: Any,
        places: Array | None,
        joint: bool = False,
        labels: Array | None = None,
    ) -> Scores:
        """Influence on the targets at `places`, or with none self-influence. `labels` replace all the targets'."""
        checked, problem = (
            self.warnings,
            self.problem(np.arange(len(self.read.targets)) if places is None else places, joint),
        )
        if labels is not None:
            data = replace(self.data, targets=replace(self.data.targets, labels=labels))
            problem = replace(problem, data=data, cache=self.cache.within("other labels", labels))

        def compute() -> dict[str, Any]:
            method = estimator.own if places is None else estimator.pairwise
            assert method is not None
            start = time.perf_counter()
            scores = method(problem, options)
            warnings = list(scores.warnings)
            if places is not None:
                warnings += dominance.warnings(estimator, options, scores.values, problem)
            if not warnings and np.isnan(scores.values.sum()):
                warnings.append("Some scores could not be computed, and are NaN; look for extreme cells in those rows.")
            return vars(scores) | {
                "warnings": np.array(warnings, str),
                "notes": np.array(scores.notes + registry.fallback_notes(estimator, self.model), str),
                "unit": scores.unit or estimator.unit,
                "seconds": time.perf_counter() - start,
            }

        key = ("scores", estimator.name, options, places, joint)
        if bank.is_peeking() or (entry := problem.cache.get(key)) is None:
            entry = compute()
            is_quicker_than_disk = entry["values"].size > 1_000_000 and entry["seconds"] < 5e-7 * entry["values"].size
            if not (bank.is_peeking() or is_quicker_than_disk):
                entry = problem.cache.put(key, entry)
        return Scores(
            entry["values"],
            checked + entry["warnings"].tolist(),
            entry.get("stderr"),
            str(entry["unit"]),
            entry["notes"].tolist(),
            float(entry["seconds"]),
        )


def target_places(targets: Iterable[Hashable] | None, rows: Rows) -> Array:
    places = np.arange(len(rows)) if targets is None else places_of(targets, rows, "targets")
    if not len(places) or len(np.unique(places)) < len(places):
        raise OptionError("targets is empty or names a row twice; give each target once, or leave it out.")
    return places


def places_of(ids: Iterable[Hashable] | Hashable, rows: Rows, what: str) -> Array:
    """Positions of row ids. `what` says which rows they should be among."""
    if isinstance(ids, pd.Series) and ids.dtype.kind == "b":  # A condition on a table, by row id.
        ids = rows.ids[rows.ids.isin(ids.index[ids.fillna(False)])]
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
