"""The folders of the cache, the jobs and the kept studies. `DATABLAME_HOME` moves all three."""

import os
from pathlib import Path

import platformdirs


def cache_folder() -> Path:
    return _folder("cache", platformdirs.user_cache_path("datablame") / "results")


def jobs_folder() -> Path:
    return _folder("jobs", platformdirs.user_cache_path("datablame") / "jobs")


def studies_folder() -> Path:
    return _folder("studies", platformdirs.user_data_path("datablame") / "studies")


def _folder(name: str, standard: Path) -> Path:
    home = os.environ.get("DATABLAME_HOME")
    return Path(home).expanduser().absolute() / name if home else standard
