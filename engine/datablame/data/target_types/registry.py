"""Every kind of label, by the name of its task."""

from datablame.data.target_types.classes import Classes
from datablame.data.target_types.numbers import Numbers
from datablame.data.target_types.protocol import TargetType, TaskName
from datablame.data.target_types.texts import Texts

TARGET_TYPES: dict[TaskName, type[TargetType]] = {kind.task: kind for kind in (Classes, Numbers, Texts)}
