"""How each row moves the parameters: θ − θ without the row, which is Cook's distance as a vector."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.preprocessing import StandardScaler

from datablame.context.row_ids import Ids, positions_of
from datablame.context.study_context import StudyContext
from datablame.errors import UnavailableError
from datablame.models.capabilities import LINEAR_HEAD
from datablame.models.capabilities.linear_head import LinearHead
from datablame.numerics.arrays import Array, blocks
from datablame.numerics.linear import exact_removal, removal
from datablame.remarks import Remark
from datablame.results import Table

EXACT_SECONDS = 5.0
"""Parameter changes are exact where the estimated cost is below this."""


@dataclass(frozen=True, eq=False, kw_only=True)
class ParameterChange(Table):
    """By row id, with a column for each parameter."""

    exact: bool
    method: str
    """The same in words."""
    theta: dict[str, float]
    """The parameters with all the rows."""
    spread: dict[str, float]
    """The standard deviation of each parameter's column over the training rows. The intercept's is 0."""


def parameter_change(context: StudyContext, rows: Ids, exact: bool | None = None) -> ParameterChange:
    """`exact=None` refits where that is affordable."""
    positions = None if rows is None else positions_of(rows, context.model_inputs.train, "training rows")
    head = head_with_parameters(context)
    if positions is None or exact is False:  # Refitting for a few rows needs no Hessian.
        head = head.most_exact
    if positions is None:
        head.refuse_too_many_shifts()
    ids = head.train.ids if positions is None else head.train.ids[positions]
    if exact is None:
        has_closed_form = head.objective.is_quadratic and not head.is_wide
        exact = has_closed_form or head.exact_seconds() * len(ids) / len(head.train) <= EXACT_SECONDS
    of_solving: list[Remark] = []
    shifts = head.in_model_columns(_shifts(head, positions, exact=exact, warnings=of_solving))
    warnings = context.warnings + head.caveats(exact) + head.lone_rows() + of_solving
    table = pd.DataFrame(0.0 - shifts.reshape(len(ids), len(head.parameter_names)), ids, head.parameter_names)
    theta = head.in_model_columns(head.optimum.theta).ravel().tolist()
    return ParameterChange(
        table=table,
        warnings=warnings,
        exact=bool(exact),
        method="exact refits" if exact else "estimated by one Newton step",
        theta=dict(zip(head.parameter_names, theta, strict=True)),
        spread=dict(zip(head.parameter_names, _spreads(head).tolist(), strict=True)),
    )


def head_with_parameters(context: StudyContext) -> LinearHead:
    """The model if it is linear, or else its last layer."""
    if not context.model.has_linear_head:
        reason = context.model.why_not(LINEAR_HEAD)
        raise UnavailableError(f"There are no parameters to follow, because {reason}; use self_influence() instead.")
    return context.model.linear_head()


def _spreads(head: LinearHead) -> Array:
    features, scaler = head.objective.features, StandardScaler(with_mean=False)
    for rows in blocks(features.shape[0], features.shape[1], least=1000):
        scaler.partial_fit(features[rows])
    return np.repeat(np.sqrt(scaler.var_), head.optimum.theta.shape[1])


def _shifts(head: LinearHead, positions: Array | None, *, exact: bool, warnings: list[Remark]) -> Array:
    """θ without each row minus θ, (rows, d, C). It adds to `warnings`."""
    if not exact:
        return removal.parameter_shifts(
            head.optimum, head.steps.adjusted_residuals, slice(None) if positions is None else positions
        )
    if positions is None:
        return head.exact_shifts(warnings)
    shifts, converged = exact_removal.exact_shifts(head.optimum, head.steps, positions)
    if not converged.all():
        warnings.append(Remark.warning("method", "Not every refit converged, so these changes are rough."))
    return shifts
