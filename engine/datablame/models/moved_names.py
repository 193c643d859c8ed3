"""Opening the pickles in saved studies, which name datablame's classes by the module that held them at the time."""

import io
import pickle
from typing import Any

MOVED_NAMES = {
    "datablame.models.nets.exported.Exported": "datablame.models.torch.loading.exported.Exported",
    "datablame.models.torch.exported.Exported": "datablame.models.torch.loading.exported.Exported",
    "datablame.models.torch.copying._parametrized": "datablame.models.torch.loading.copying._parametrized",
}
"""From each name that a release has pickled to today's. Moving or renaming a pickled class needs an entry here."""


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        current = MOVED_NAMES.get(f"{module}.{name}")
        if current is not None:
            module, _, name = current.rpartition(".")
        return super().find_class(module, name)


def unpickle(content: bytes) -> Any:
    """Like `pickle.loads`, so it runs code: the caller must trust the content."""
    return _Unpickler(io.BytesIO(content)).load()
