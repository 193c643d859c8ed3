"""Files that ship with the package."""

from pathlib import Path


def folder(name: str) -> Path:
    """`assets` or `sample_data`: inside the package in a wheel, and at the top of a checkout."""
    package = Path(__file__).parent
    return package / name if (package / name).is_dir() else package.parents[1] / name
