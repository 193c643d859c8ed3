"""What the two front ends need beyond the public package. Private: it may change in any release."""

from datablame._service import lessons
from datablame._service.answers import ask, cancel, is_anytime, job_status, retry, so_far, warm_up
from datablame._service.drafts import DATA_SUFFIXES, Draft, ModelExtras, open_files, open_saved, sheets_in
from datablame._service.keeping import delete_study, open_study
from datablame._service.review import Review
from datablame._service.studies import Choice, Opened
from datablame.analyses.changes.group_influence import best_effects, groups_of
from datablame.context.kept_studies import listings as saved_studies
from datablame.data.column_roles import TASKS, Roles
from datablame.data.io.read_options import Reading
from datablame.data.io.results_csv import to_csv
from datablame.data.io.table_files import SUFFIXES as TABLE_SUFFIXES
from datablame.errors import ActivationError
from datablame.estimators.declaration import Estimator, Option
from datablame.estimators.registry import ESTIMATORS
from datablame.estimators.registry import find as find_estimator
from datablame.jobs.status import Status
from datablame.models.definition import ModelSettings
from datablame.models.files import SUFFIXES as MODEL_SUFFIXES
from datablame.models.pipeline.parts import LABEL_TRANSFORMS
from datablame.models.recipe import ACTIVATIONS, OPTIMIZERS
from datablame.models.torch.family import SUFFIXES as NET_SUFFIXES
from datablame.models.trees.booster_files import SUFFIXES as BOOSTER_SUFFIXES
from datablame.models.user_model import DEFAULT_MODELS
from datablame.results import Unit, beside, picture_address, picture_column
from datablame.store.atomic_files import atomic_write
from datablame.store.cache import clear as clear_cache
from datablame.store.cache import size as cache_size

__all__ = [
    "ACTIVATIONS",
    "BOOSTER_SUFFIXES",
    "DATA_SUFFIXES",
    "DEFAULT_MODELS",
    "ESTIMATORS",
    "LABEL_TRANSFORMS",
    "MODEL_SUFFIXES",
    "NET_SUFFIXES",
    "OPTIMIZERS",
    "TABLE_SUFFIXES",
    "TASKS",
    "ActivationError",
    "Choice",
    "Draft",
    "Estimator",
    "ModelExtras",
    "ModelSettings",
    "Opened",
    "Option",
    "Reading",
    "Review",
    "Roles",
    "Status",
    "Unit",
    "ask",
    "atomic_write",
    "beside",
    "best_effects",
    "cache_size",
    "cancel",
    "clear_cache",
    "delete_study",
    "find_estimator",
    "groups_of",
    "is_anytime",
    "job_status",
    "lessons",
    "open_files",
    "open_saved",
    "open_study",
    "picture_address",
    "picture_column",
    "retry",
    "saved_studies",
    "sheets_in",
    "so_far",
    "to_csv",
    "warm_up",
]
