"""The samples on the start page. Listing them needs no engine, so the first screen does not wait for it."""

import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import datablame
from datablame_app import resources

if TYPE_CHECKING:
    from datablame._service import OpenStudy
    from datablame.plots.style import Array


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
    old_version: str | None = None
    target: str | None = None
    """The prediction to start from, if not the worst."""
    ignore: tuple[str, ...] = ()
    prompt: str | None = None
    """For a language model, the one to start from."""
    while_opening: str = "Opening the sample"

    @property
    def opening_view(self) -> dict[str, Any]:
        """The arguments of `view_state.go_to_study`."""
        if self.prompt is None:
            return {"page": "overview", "target": self.target}
        return {"page": "explain", "choices": {"explain.step": "prompt", "prompt.text": self.prompt}}

    def keep(self, owner: str) -> str:
        """Keep a study of this sample, and return its id."""
        from datablame._service import Draft

        draft = Draft.from_files(
            self.title,
            _path(self.train),
            None if self.test is None else _path(self.test),
            label=self.label,
            ignore=self.ignore,
            model=None if self.model is None else _path(self.model),
            checkpoints=[_path(name) for name in self.checkpoints],
            owner=owner,
            recipe=datablame.Recipe(**self.recipe) if self.recipe else None,
            encoder="none",  # No sample waits for an encoder to download.
        )
        return draft.keep()


def planted_errors(study: "OpenStudy") -> "Array | None":
    """A mask of the labelled rows, if the study is that of a sample with a list of planted errors."""
    import pandas as pd

    sample = _sample_of(study)
    if sample is None or sample.planted is None:
        return None
    is_planted: Array = study.data.labelled.ids.isin(pd.read_csv(_path(sample.planted))["row"])
    return is_planted


def old_version(study: "OpenStudy") -> Path | None:
    """The older training data, if the study is that of a sample that has some."""
    sample = _sample_of(study)
    return None if sample is None or sample.old_version is None else _path(sample.old_version)


def _sample_of(study: "OpenStudy") -> Sample | None:
    named = study.definition.title, study.definition.train.file
    return next((sample for sample in read().values() if (sample.title, sample.train) == named), None)


def read() -> dict[str, Sample]:
    return {name: Sample(**entry) for name, entry in tomllib.loads(_path("samples.toml").read_text("utf-8")).items()}


def _path(name: str) -> Path:
    return resources.folder("sample_data") / name
