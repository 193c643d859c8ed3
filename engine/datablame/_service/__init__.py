"""What the front ends need beyond the public package, the plots and the requests. It may change in any release."""

from datablame._service.draft import Draft
from datablame._service.job import Job, JobHandle
from datablame._service.open_study import OpenStudy
from datablame._service.review import Review
from datablame._service.row_pair import RowPair
from datablame._service.uploads import FILE_TYPES, SETTING_VALUES
from datablame.analyses.changes.change import as_phrase, in_words, to_arguments
from datablame.analyses.changes.what_if import Outcome
from datablame.analyses.diagnoses.causes.causes import Causes
from datablame.analyses.diagnoses.finding import Finding
from datablame.analyses.diagnoses.labels.count import CHECKS
from datablame.analyses.diagnoses.labels.label_issues import LabelIssues
from datablame.analyses.diagnoses.registry import DIAGNOSES
from datablame.analyses.influence.cooks_distance import CooksDistance
from datablame.analyses.influence.parameter_change import ParameterChange
from datablame.analyses.overview.column_table import ColumnTable
from datablame.analyses.overview.findings import Overview
from datablame.analyses.overview.repair.plan import Plan
from datablame.analyses.overview.repair.result import code as repair_code
from datablame.analyses.overview.repair.result import log_beside
from datablame.analyses.overview.repair.result import write as write_repair
from datablame.analyses.overview.repair.steps import Step
from datablame.analyses.performance.performance_tables import Metrics
from datablame.context.kept_studies import Listing, list_studies
from datablame.context.kept_studies import rename as rename_study
from datablame.data.column_groups import groups_of
from datablame.data.io.loading import as_source
from datablame.data.io.result_files import table_file, writer_for
from datablame.data.io.source import Reading
from datablame.estimators.registry import ESTIMATORS
from datablame.estimators.registry import find as find_estimator
from datablame.jobs.requests import Request, Result
from datablame.progress_display import shown
from datablame.store import cache
from datablame.store.atomic_files import atomic_write
from datablame.study import Study


def answer(study: Study, request: Request[Result]) -> Result:
    """A request's typed answer for a study, worked out in this process."""
    with shown(request.title or "Working"):
        return request.run(study._context)


def has_test_rows(study: Study) -> bool:
    """Whether the user gave some, in any form, or datablame holds some out."""
    return study._context.raw_rows.has_test
