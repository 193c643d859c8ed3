"""Every diagnosis. The dashboard runs them in this order, so the quick ones come first, and it breaks ties in cost."""

from datablame.analyses.diagnoses import rows, slices
from datablame.analyses.diagnoses.causes import causes
from datablame.analyses.diagnoses.drift import finding as drift
from datablame.analyses.diagnoses.labels import finding as labels
from datablame.analyses.diagnoses.leaks import finding as leaks
from datablame.analyses.diagnoses.values import finding as values

DIAGNOSES = {
    diagnosis.kind: diagnosis
    for diagnosis in (
        leaks.DIAGNOSIS,
        values.DIAGNOSIS,
        rows.DIAGNOSIS,
        slices.DIAGNOSIS,
        causes.DIAGNOSIS,
        drift.DIAGNOSIS,
        labels.DIAGNOSIS,
    )
}
