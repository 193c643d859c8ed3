"""Every estimator, and which one a model gets by default."""

from collections.abc import Collection
from typing import Any, Literal

from datablame.errors import OptionError, UnavailableError, choices
from datablame.estimators import (
    boostin,
    data_oob,
    downsampling,
    g_shapley,
    gradient_index,
    hydra,
    influence_function,
    knn_shapley,
    leaf_kernel,
    likelihood_ratio,
    loo,
    model_kernel,
    newton_step,
    representer,
    tmc_shapley,
    tracin,
    trak,
)
from datablame.estimators.declaration import Estimator
from datablame.models.capabilities import (
    GRADIENTS,
    LEAF_KERNEL,
    LINEAR_HEAD,
    MODEL_KERNEL,
    PROJECTOR,
    REFIT,
    TRAINING,
    WRITER,
)
from datablame.models.model import Model

_MODULES = (
    newton_step,
    influence_function,
    trak,
    gradient_index,
    representer,
    tracin,
    hydra,
    boostin,
    leaf_kernel,
    model_kernel,
    loo,
    downsampling,
    tmc_shapley,
    g_shapley,
    knn_shapley,
    data_oob,
    likelihood_ratio,
)
ESTIMATORS: dict[str, Estimator[Any]] = {module.ESTIMATOR.name: module.ESTIMATOR for module in _MODULES}

Need = Literal["order", "slope", "refits"]
"""What a question needs of the scores: the rows' order, a slope (a single removal seldom moves a metric that has
steps), or real refits (a metric with no derivative)."""

_LEFT_OUT_ROWS: dict[Need, int] = {"order": 1000, "slope": 0, "refits": 400}
"""Up to here, a refit for each row is worth its cost. For the order, nothing else sees what a row does through a step
such as a target encoder. Behind a selector it ranks worse than a Newton step, since the few rows that tip the choice of
columns get the whole effect of that. For a metric, it costs at most twice what `downsampling` does."""


def find(name: str) -> Estimator[Any]:
    if not isinstance(name, str) or name not in ESTIMATORS:
        raise OptionError(f"There is no method {name!r}; {choices(name, ESTIMATORS)}")
    return ESTIMATORS[name]


def choose(
    name: str | None, model: Model, rows: int, *, self_influence: bool, options: Collection[str] = ()
) -> Estimator[Any]:
    usual = default(model, rows, self_influence=self_influence, options=options)
    estimator = find(usual if name is None else name)
    if (reason := why_not(estimator, model, self_influence=self_influence)) is not None:
        raise UnavailableError(f"The method {estimator.name} is unavailable because {reason}; use {usual}.")
    return estimator


def why_not(estimator: Estimator[Any], model: Model, *, self_influence: bool) -> str | None:
    if self_influence and estimator.self_influence is None:
        return "it gives no self-influence"
    if not self_influence and estimator.pairwise is None:
        return "it has no targets, and gives only self-influence"
    return estimator.why_not(model)


def default(
    model: Model, rows: int, *, self_influence: bool = False, need: Need = "order", options: Collection[str] = ()
) -> str:
    """The most faithful method that is quick. It goes by sizes and never by timings, so that it is repeatable.

    `options` are the names of those that the user gave.
    """
    can_leave_out = rows <= _LEFT_OUT_ROWS[need] and model.has(REFIT)
    if self_influence and model.has(WRITER):
        return "likelihood-ratio"
    if need == "refits":
        return "loo" if can_leave_out and not model.get(REFIT).is_noisy else "downsampling"
    if model.has(LINEAR_HEAD):
        head = model.get(LINEAR_HEAD)
        if head.objective.has_corner:  # No single removal shows what the rows beyond a hinge's margin do together.
            return "model-kernel"
        learns_values = head.fixed_part and not head.only_selects
        return "loo" if learns_values and can_leave_out and not model.get(REFIT).is_noisy else "newton-step"
    if model.has(LEAF_KERNEL):
        return "leaf-kernel"
    if model.has(PROJECTOR) and not model.has(TRAINING):  # A transformer, for which all else is slow.
        return "gradient-index"
    if model.has(MODEL_KERNEL):
        return "model-kernel"
    if not {"refits", "temperature"}.isdisjoint(options):
        return "trak"  # Whose options these are.
    if model.has(PROJECTOR) and model.get(PROJECTOR).has_positions:
        return "gradient-index"
    # TRAK gives a say to rows that the network is sure of, though it would be as sure without them.
    return "influence-function" if self_influence and model.has(GRADIENTS) else "trak"
