"""Cook's distance, leverage and studentised residuals.

With δ_i one Newton step towards the model without the row,

    D_i = δ_iᵀ H δ_i / (p φ) = t_i² h_i / (p (1 − h_i))        the second form for one output,

where h_i is the leverage, t_i the studentised residual, φ the dispersion, and p = Σ h_i the effective number
of parameters. With no penalty p is their count, and these are the textbook values for least squares and for
generalised linear models.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from datablame.analyses.influence.scoring import cached_scores
from datablame.context.study_context import StudyContext
from datablame.data.row_sources import spread_positions
from datablame.data.target_types.texts import refuse_texts
from datablame.estimators import registry
from datablame.models.capabilities import REFIT
from datablame.models.capabilities.linear_head import LinearHead
from datablame.numerics.arrays import Array
from datablame.numerics.losses import LOGISTIC, Deviance, Softmax, SquaredError, softmax
from datablame.progress import track
from datablame.remarks import Remark
from datablame.results import MAX_VALUES, Table

_FEWEST_TARGETS, _MOST_TARGETS = 5, 200
"""For a model with no parameters. Fewer targets say little about the model, and more hardly change the shares."""
_HALVES, _FEW_ROWS = 8, 500
"""Each target is solved for over all the refits' trees, so only a small table affords them. Fewer gain nothing."""
_REFITTED_PAIRS = 60_000_000
"""A support vector machine's fit goes with the pairs of rows. This refits for all of 200 rows, and 48 of 1,000."""


@dataclass(frozen=True, eq=False, kw_only=True)
class CooksDistance(Table):
    """By row id: `cooks_distance`, `leverage` and `residual`."""

    threshold: float
    """The usual 4 / n."""
    parameters: float | None
    """Their effective number. None for a model without any, whose rows have no leverage."""
    notes: list[Remark]
    has_classical_form: bool = False
    """Whether the model has a penalty that can be left out."""

    @property
    def stands_out(self) -> Array:
        return np.asarray(self.table["cooks_distance"] > self.threshold)


def cooks_distance(context: StudyContext, *, penalty: bool = True) -> CooksDistance:
    """Without the `penalty`, it is for the same model fitted with none."""
    refuse_texts(context.raw_rows.target_type, "Cook's distance")
    return _of_parameters(context, penalty) if context.model.has_linear_head else _of_predictions(context)


def _of_parameters(context: StudyContext, penalty: bool) -> CooksDistance:
    head, notes = context.model.linear_head(), []
    objective = head.objective
    is_penalised = bool(objective.l2.any() or objective.l1.any())
    can_do_without = (
        is_penalised and head.stands_in is None and not head.most_exact.is_wide and not objective.has_corner
    )
    if not penalty and can_do_without:
        objective = replace(objective, l2=0 * objective.l2, l1=0 * objective.l1)
        head = replace(head, objective=objective, cache=head.cache.within("no penalty"))
        notes.append(Remark.note("method", "These are the classical figures, of the model fitted with no penalty."))
    elif is_penalised:
        words = (
            "The model has a penalty, which limits what one row can move, so these differ from the classical figures."
        )
        ending = "" if penalty else " Those cannot be had for this model."
        notes.append(Remark.note("method", words + ending))
    table, count, effective = of_head(head)
    return CooksDistance(
        table=table,
        warnings=context.warnings + head.caveats() + head.lone_rows(),
        notes=notes,
        threshold=4 / count,
        parameters=effective,
        has_classical_form=can_do_without,
    )


def of_head(head: LinearHead) -> tuple[pd.DataFrame, int, float]:
    """The table, the number of rows that have weight, and the effective number of parameters."""
    steps, objective = head.steps, head.objective
    count, effective = int((objective.weights > 0).sum()), max(float(steps.leverage.sum()), 1e-12)
    pearson, dispersion = _pearson(head), 1.0
    curvature_scale = 1.0
    if isinstance(objective.loss, SquaredError | Deviance):
        curvature_scale = 2.0  # These losses are twice a negative log-likelihood.
        if objective.loss != Deviance(1.0):
            dispersion = max(float(pearson @ pearson) / max(count - effective, 1.0), np.finfo(float).tiny)
    distance = (steps.adjusted_residuals * steps.output_change).sum(axis=1) / (curvature_scale * dispersion * effective)
    room = np.maximum(1 - steps.leverage / head.optimum.theta.shape[1], 1e-12)
    residual = np.where(steps.has_full_leverage, 0.0, pearson / np.sqrt(dispersion * room))
    table = pd.DataFrame({"cooks_distance": distance, "leverage": steps.leverage, "residual": residual}, head.train.ids)
    return table, count, effective


def _pearson(head: LinearHead) -> Array:
    """Observed minus expected, over its standard deviation. With several outputs, its size."""
    objective, outputs = head.objective, head.outputs
    labels, root = objective.labels, np.sqrt(objective.weights)
    if isinstance(objective.loss, SquaredError):
        return np.asarray(root * (labels - outputs[:, 0]))
    if isinstance(objective.loss, Deviance):
        mean = np.exp(outputs[:, 0])
        return np.asarray(root * (labels - mean) / mean ** (objective.loss.power / 2))
    if isinstance(objective.loss, Softmax):
        chance = np.maximum(softmax(outputs)[np.arange(len(labels)), labels], 1e-300)
        return np.asarray(root * np.sqrt((1 - chance) / chance))
    if objective.loss is LOGISTIC and outputs.shape[1] == 1:
        signs = 2 * labels - 1
        return np.asarray(root * signs * np.exp(np.minimum(-signs * outputs[:, 0] / 2, 300)))
    slopes = -objective.loss.gradient(outputs, labels)  # A margin loss has no variance to divide by.
    return np.asarray(root * (slopes[:, 0] if outputs.shape[1] == 1 else np.linalg.norm(slopes, axis=1)))


def _of_predictions(context: StudyContext) -> CooksDistance:
    """Each row's mean squared score over some targets, scaled to add up to one as Cook's distances roughly do."""
    model, train = context.model, context.model_inputs.train
    estimator = registry.find(registry.default(model, len(train)))
    targets = context.selection_targets  # The other half stays unseen, to judge a fix.
    if len(targets) < _FEWEST_TARGETS:
        targets = np.arange(len(context.model_inputs.targets))
        context.ranked_targets.record(targets)
    positions = targets[spread_positions(len(targets), min(_MOST_TARGETS, MAX_VALUES // len(train)))]
    refits = _HALVES if len(train) <= _FEW_ROWS else 0
    scores = cached_scores(context, estimator, estimator.options(), positions, needs_stderr=False, most_refits=refits)
    squares, means = np.mean(np.nan_to_num(scores.values) ** 2, axis=0), estimator.title
    largest = np.argsort(-squares, kind="stable")[: _REFITTED_PAIRS // (len(train) ** 2 + 500**2)]
    if len(largest) and model.has(REFIT) and not model.get(REFIT).is_noisy:
        exact = _refitted_squares(context, largest, positions)
        if exact.any():  # A few refits that move nothing give no scale for the other rows.
            squares *= exact.sum() / (squares[largest].sum() or 1)
        squares[largest] = exact
        means = f"{means}, and for the {len(largest):,} largest by a refit" if len(exact) < len(train) else "refits"

    residuals = train.target_type.residuals(train.labels, context.predictions(train))
    columns = {
        "cooks_distance": squares / (squares.sum() or 1),
        "leverage": np.nan,
        "residual": residuals / (np.sqrt(np.mean(residuals**2)) or 1),
    }
    table = pd.DataFrame(columns, train.ids)
    note = Remark.note(
        "method",
        "This model has no parameters to follow, so rows have no leverage, and the distance is the row's share of all "
        f"movement in the losses of {len(positions):,} predictions, by {means}.",
    )
    warnings = list(context.warnings)
    if not squares.any():
        warnings.append(
            Remark.warning("method", "No single row moves the loss of these predictions, so every distance is 0.")
        )
    return CooksDistance(table=table, warnings=warnings, notes=[note], threshold=4 / len(train), parameters=None)


def _refitted_squares(context: StudyContext, rows: Array, positions: Array) -> Array:
    """The mean squared change in these targets' losses, by a refit without each of these rows."""
    data = context.model_inputs

    def compute() -> dict[str, Array]:
        losses_of = context.model.get(REFIT).subset_losses(data.targets.take(positions))
        masks = np.r_[-1, rows][:, None, None] != np.arange(len(data.train))  # The first removes nothing.
        losses = np.concatenate([losses_of(mask) for mask in track(masks, "Refitting without each row")])
        return {"squares": np.mean(np.nan_to_num(losses[1:] - losses[0]) ** 2, axis=1)}

    return context.cache.remember(("refitted squares", rows, positions), compute)["squares"]
