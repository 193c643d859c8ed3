"""The samples on the start page. Listing them needs no engine, so the first screen does not wait for it."""

import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import datablame
from datablame_app import resources


@dataclass(frozen=True)
class Sample:
    title: str
    about: str
    credit: str
    label: str
    train: str
    model: str | None = None
    checkpoints: tuple[str, ...] = ()
    recipe: dict[str, Any] | None = None
    test: str | None = None
    planted: str | None = None
    target: str | None = None
    """The prediction to start from, if not the worst."""
    ignore: tuple[str, ...] = ()

    def open(self, owner: str) -> str:
        from datablame import _service as service

        # No sample waits for a download.
        settings = service.ModelSettings(
            recipe=datablame.Recipe(**self.recipe) if self.recipe else None, encoder="none"
        )
        test = None if self.test is None else _path(self.test)
        return service.open_files(
            self.title,
            _path(self.train),
            test,
            service.Roles(self.label, ignore=tuple(self.ignore)),
            _path(self.model) if self.model else None,
            [_path(name) for name in self.checkpoints],
            settings,
            owner,
        )


def planted_in(title: str, file: str | None) -> Path | None:
    """The list of planted errors, if a study is that of a sample which has one."""
    return next(
        (_path(one.planted) for one in read().values() if one.planted and (one.title, one.train) == (title, file)), None
    )


def read() -> dict[str, Sample]:
    return {name: Sample(**entry) for name, entry in tomllib.loads(_path("samples.toml").read_text("utf-8")).items()}


def _path(name: str) -> Path:
    return resources.folder("sample_data") / name
