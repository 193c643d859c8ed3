"""Where the cache, the jobs and the kept studies lie, and how much room things get. Environment variables set both."""

import os
from contextlib import suppress
from pathlib import Path

import platformdirs

from datablame.errors import OptionError

_private_folders: set[Path] = set()


def cache_folder() -> Path:
    return _folder("cache", platformdirs.user_cache_path("datablame") / "results")


def jobs_folder() -> Path:
    return _folder("jobs", platformdirs.user_cache_path("datablame") / "jobs")


def studies_folder() -> Path:
    return _folder("studies", platformdirs.user_data_path("datablame") / "studies")


def is_private(path: Path) -> bool:
    """Whether it lies in one of these folders."""
    return not _private_folders.isdisjoint(path.parents)


def limit_in_bytes(variable: str, default: float) -> float:
    """The variable and the default are in megabytes."""
    megabytes = os.environ.get(variable, default)
    try:
        return float(megabytes) * 1e6
    except ValueError:
        raise OptionError(f"{variable} is {megabytes!r}; set it to a number of megabytes.") from None


def _folder(name: str, standard: Path) -> Path:
    """It holds the user's data, so it is made, or set, for its owner alone."""
    home = os.environ.get("DATABLAME_HOME")
    folder = Path(home).expanduser().absolute() / name if home else standard
    with suppress(OSError):  # Whoever writes there reports it.
        folder.mkdir(0o700, parents=True, exist_ok=True)
        if (mode := folder.stat().st_mode) & 0o077:
            folder.chmod(mode & 0o700)
    _private_folders.add(folder)
    return folder
