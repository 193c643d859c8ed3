"""What the front ends need beyond the public package, the plots and the requests. It may change in any release."""

from datablame._service.accepted_inputs import FILE_TYPES, SETTING_VALUES
from datablame._service.draft import Draft
from datablame._service.job import Job, JobHandle
from datablame._service.open_study import OpenStudy
from datablame._service.review import Review
from datablame._service.row_pair import RowPair
from datablame.analyses.diagnoses.labels.label_issues import LabelIssues
from datablame.analyses.influence.cooks_distance import CooksDistance
from datablame.analyses.influence.parameter_change import ParameterChange
from datablame.analyses.overview import findings
from datablame.analyses.overview.findings import Finding
from datablame.analyses.performance.performance_tables import Metrics
from datablame.context.kept_studies import Listing, list_studies
from datablame.context.kept_studies import rename as rename_study
from datablame.data.column_groups import groups_of
from datablame.data.io.result_files import table_file, writer_for
from datablame.estimators.registry import ESTIMATORS
from datablame.estimators.registry import find as find_estimator
from datablame.store import cache
from datablame.store.atomic_files import atomic_write

__all__ = [
    "ESTIMATORS",
    "FILE_TYPES",
    "SETTING_VALUES",
    "CooksDistance",
    "Draft",
    "Finding",
    "Job",
    "JobHandle",
    "LabelIssues",
    "Listing",
    "Metrics",
    "OpenStudy",
    "ParameterChange",
    "Review",
    "RowPair",
    "atomic_write",
    "cache",
    "find_estimator",
    "findings",
    "groups_of",
    "list_studies",
    "rename_study",
    "table_file",
    "writer_for",
]
