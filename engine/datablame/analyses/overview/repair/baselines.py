"""What simpler means would gain on the same judges: training on the verified rows too, or moving the threshold."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict

import numpy as np
import pandas as pd
from scipy import special

from datablame.analyses.changes import intervals, judge, refits
from datablame.analyses.changes.change import AddTargets, Combined
from datablame.analyses.changes.judge import Fold
from datablame.analyses.changes.refits import Runs
from datablame.analyses.overview.repair.steps import Step
from datablame.analyses.overview.repair.trial import Trial
from datablame.data.predictions import Predictions
from datablame.data.rows import Rows
from datablame.errors import ModelError
from datablame.metrics import registry
from datablame.metrics.protocol import sign
from datablame.metrics.slices import Sliced, only
from datablame.numerics import losses
from datablame.numerics.arrays import Array

COLUMNS = ["after", "gain", "low", "high", "accuracy"]
_REBALANCING = "only rebalancing the classes"
_LOG_ODDS = np.array(sorted(np.linspace(-4, 4, 33), key=abs))
"""The shifts that are tried for two classes. Of equals, the smallest wins."""


def simpler_means(trial: Trial, steps: Sequence[Step], *, is_optimistic: bool) -> pd.DataFrame:
    """By name, with `COLUMNS`. Each is cross-fitted too, and starts from the data without its leaks."""
    context, folds = trial.context, trial.folds(steps)
    targets, honest = context.model_inputs.targets, Combined([step.change for step in steps if step.mends_a_leak])
    old, everyone = refits.refitted(context, honest, seeds=1), np.arange(len(targets))
    runs: dict[str, Runs] = {}
    if context.definition.verified == "test":
        added = [Fold(honest + AddTargets(np.delete(everyone, part)), part) for part in trial.parts]
        with suppress(ModelError):
            runs["adding the verified rows to training"] = judge.runs_of(context, added, seeds=1)
    classes = len(targets.target_type.classes)
    if context.raw_rows.task == "regression" or old.first.probabilities is not None:
        moved = old
        for part in trial.parts:
            moved = moved.with_rows_of(Runs([_best_shift(trial, old.first, np.delete(everyone, part))]), part)
        runs[{0: "only shifting the predictions", 2: "only moving the threshold"}.get(classes, _REBALANCING)] = moved
    rows = only(targets, everyone if is_optimistic else np.concatenate([fold.judges for fold in folds]))
    lines = {
        name: asdict(intervals.compare(trial.metric, rows, old, new))
        | {"accuracy": registry.METRICS["accuracy"].value(rows, new.first) if classes else np.nan}
        for name, new in runs.items()
    }
    return pd.DataFrame.from_dict(lines, "index").reindex(columns=COLUMNS)


def _best_shift(trial: Trial, run: Predictions, teachers: Array) -> Predictions:
    """The predictions with the one shift that is best for the metric on these targets."""
    targets, metric = trial.context.model_inputs.targets, Sliced(trial.measure, teachers)
    if not metric.applies_to(targets, run):
        return run
    shifted = [run, *_shifts(only(targets, teachers), run)]
    return max(shifted, key=lambda one: sign(metric) * metric.value(targets, one))


def _shifts(rows: Rows, run: Predictions) -> Iterator[Predictions]:
    if run.probabilities is None:
        residuals = rows.labels - run.values
        if np.allclose(run.losses, residuals**2):  # With another loss, only the model could work it out.
            for shift in (rows.shares @ residuals, np.median(residuals[rows.weights > 0])):
                yield Predictions(run.values + shift, (residuals - shift) ** 2)
        return
    logits, count = np.log(run.probabilities.clip(1e-15)), run.probabilities.shape[1]
    matching, shares = np.zeros(count), np.bincount(rows.labels, rows.shares, count) + 0.5 / len(rows)
    for _ in range(20):  # Until the mean prediction matches the classes' shares.
        matching += np.log(shares / (rows.shares @ special.softmax(logits + matching, axis=1)))
    for biases in np.outer(_LOG_ODDS, [0, 1]) if count == 2 else (matching / 2, matching):
        chances = special.softmax(logits + biases, axis=1)
        yield Predictions(chances.argmax(axis=1), losses.log_loss(chances, rows.labels), chances)
