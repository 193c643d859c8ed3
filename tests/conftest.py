import gc
import os
import sys

# The tests run in two processes on small data, where threads only get in each other's way.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("LOKY_MAX_CPU_COUNT", "1")

# Each server, worker and command would otherwise compile the package again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

# No test downloads a model.
os.environ |= {"DATABLAME_ENCODER": "none", "HF_HUB_OFFLINE": "1"}

import numpy as np
import pytest


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Every test starts with an empty cache and no saved studies."""
    monkeypatch.setenv("DATABLAME_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture(autouse=True)
def seed():
    """For models that are fitted without a `random_state`, and networks that are built without a seed."""
    np.random.seed(0)  # noqa: NPY002
    if "torch" in sys.modules:
        sys.modules["torch"].manual_seed(0)


@pytest.fixture(autouse=True)
def main_module(monkeypatch):
    """Streamlit's AppTest leaves its script as `__main__`, which any process that is spawned later would run."""
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])


def pytest_collection_modifyitems(items):
    """Playwright keeps an event loop running, which Dask's cluster cannot share."""
    items.sort(key=lambda item: item.get_closest_marker("browser") is not None)


def pytest_collection_finish():
    """The libraries are loaded by now, and each full collection would search all their objects."""
    gc.freeze()
