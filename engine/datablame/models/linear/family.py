"""What a known objective adds to a scikit-learn pipeline: a linear head, a fast refit and a sharper fit check."""

from dataclasses import replace
from functools import cache as once
from functools import partial

from datablame.models.capabilities import LINEAR_HEAD, REFIT
from datablame.models.capabilities.linear_objective import LINEAR_OBJECTIVE
from datablame.models.family import Family
from datablame.models.linear import fit_check, objectives
from datablame.models.linear.head import build_head
from datablame.models.linear.refit import LinearRefitter
from datablame.models.model import Model
from datablame.models.pipeline.bound import PIPELINE
from datablame.models.pipeline.supervised_steps import supervised_steps
from datablame.remarks import Remark


def _extend(model: Model) -> Model:
    if not model.has(PIPELINE):
        return model
    pipeline = model.get(PIPELINE)
    objective = objectives.of_pipeline(pipeline.parts, pipeline.data.train)
    if isinstance(objective, str):
        return model.with_offers({LINEAR_OBJECTIVE: objective, LINEAR_HEAD: objective})
    head = once(partial(build_head, pipeline, objective))
    model = model.with_offers({LINEAR_OBJECTIVE: lambda: objective, LINEAR_HEAD: head})
    # Solving the objective again is a true refit only if no step before the head uses the label.
    if pipeline.why_no_refit is not None or supervised_steps(pipeline.parts.steps):
        return model

    def check() -> list[Remark]:
        return [] if pipeline.is_fitted_here else fit_check.check(pipeline, objective, head())

    refit = once(lambda: LinearRefitter(head(), pipeline.scorer))
    return replace(model.with_offers({REFIT: refit}), check=check)


LINEAR = Family(extend=_extend)
