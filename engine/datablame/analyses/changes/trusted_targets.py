"""Which targets can be believed, when they are to judge a whole group of training rows."""

import numpy as np

from datablame.analyses.diagnoses.labels import label_issues
from datablame.context.study_context import StudyContext
from datablame.numerics.arrays import Array

SHARED_FAULTS = (
    "There is no trusted test set: the targets come from the training data and share its faults, so a faulty source "
    "can seem to help. The targets that the label audit flags are left out, but checked test rows would be safer."
)


def share_faults(context: StudyContext) -> bool:
    """Whether the targets were drawn from the training input, with no say of the user's."""
    definition = context.definition
    return definition.roles.split is None and (definition.test is None or bool(definition.held_out))


def mask(context: StudyContext) -> Array:
    """False for a target that the model was trained on a copy of, and for a held-out one whose label is flagged."""
    data = context.raw_rows
    is_trusted = np.ones(len(data.targets), bool) if data.leaked is None else ~data.leaked
    if share_faults(context):
        flagged = label_issues.issues(context).table["flagged"]
        is_trusted &= ~flagged.reindex(data.targets.ids, fill_value=False).to_numpy()
    return is_trusted
