"""scikit-learn's global `transform_output`, which our own transformers must not follow and the user's model must.

Every public call runs with arrays. A study records the setting that it was made under, and its model's code runs with
that, in whichever thread, process or later program.
"""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar

_callers: ContextVar[str | None] = ContextVar("transform_output", default=None)


def callers_setting() -> str:
    import sklearn

    return _callers.get() or str(sklearn.get_config()["transform_output"])


@contextmanager
def set_aside() -> Iterator[None]:
    with ExitStack() as stack:
        if "sklearn" in sys.modules:  # Otherwise nobody has set it, and it is slow to load.
            import sklearn

            stack.callback(_callers.reset, _callers.set(callers_setting()))
            stack.enter_context(sklearn.config_context(transform_output="default"))
        yield
