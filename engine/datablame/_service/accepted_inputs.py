"""What the upload form may offer: the files that can be read, and the values that each setting allows."""

from collections.abc import Sequence

from datablame.data.column_roles import TASKS
from datablame.data.io.table_files import SUFFIXES as TABLE_SUFFIXES
from datablame.models.pipeline.parts import LABEL_TRANSFORMS
from datablame.models.recipe import ACTIVATIONS, OPTIMIZERS
from datablame.models.registry import file_suffixes
from datablame.models.torch.family import SUFFIXES as NET_SUFFIXES
from datablame.models.torch.huggingface.family import SUFFIXES as TRANSFORMER_SUFFIXES
from datablame.models.trees.family import SUFFIXES as BOOSTER_SUFFIXES
from datablame.models.user_model import DEFAULT_MODELS

FILE_TYPES: dict[str, tuple[str, ...]] = {
    "table": tuple(TABLE_SUFFIXES),
    "data": (*TABLE_SUFFIXES, ".zip", ".npz"),
    "numbers": (*TABLE_SUFFIXES, ".npy"),
    "model": tuple(file_suffixes()),
    "network": tuple(NET_SUFFIXES),
    "transformer": TRANSFORMER_SUFFIXES,
    "booster": tuple(BOOSTER_SUFFIXES),
}
"""The suffixes of each kind of file."""

SETTING_VALUES: dict[str, Sequence[str]] = {
    "task": tuple(TASKS),
    "default_model": tuple(DEFAULT_MODELS),
    "label_transform": tuple(LABEL_TRANSFORMS),
    "activation": tuple(ACTIVATIONS),
    "optimizer": tuple(OPTIMIZERS),
}
"""By the name of the argument of `Study` or `Recipe`."""
