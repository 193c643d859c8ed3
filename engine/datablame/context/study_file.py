"""Saving a study's definition to one file, and opening it. docs/storage.md describes the format."""

from dataclasses import asdict, replace
from json import JSONDecodeError
from pathlib import Path

from datablame import remarks
from datablame.context.definition import StudyDefinition
from datablame.data.column_roles import Roles
from datablame.errors import StorageError
from datablame.models import model_loading
from datablame.models.definition import ModelSettings
from datablame.models.image_input import ImageInput
from datablame.models.recipe import Recipe
from datablame.store import archive, decisions

_PLAIN = ("seed", "metric", "positive", "title", "encoding", "held_out", "ranked_targets", "left_out", "verified")
"""The fields of the definition that JSON holds as they are."""


def save(definition: StudyDefinition, path: Path) -> None:
    model_files = model_loading.to_files(definition.model)
    settings = {
        "roles": asdict(definition.roles),
        "model": asdict(definition.model.settings),
        "libraries": model_loading.versions_in(model_files, definition.model),
        "fit_notices": remarks.to_json(notice for notice in definition.model.notices if notice.kind == "fit"),
        **{name: getattr(definition, name) for name in _PLAIN},
        "skipped": definition.skipped,
        "decisions": [asdict(decision) for decision in definition.decisions],
    }
    sources = {"train": definition.train} | ({} if definition.test is None else {"test": definition.test})
    archive.write(path, archive.Archive(settings, sources, model_files))


def load(path: Path, trust: bool, stays: bool = False) -> StudyDefinition:
    """Decisions that the dashboard keeps beside the file are newer than those in it."""
    stored, beside = archive.read(path, stays), path.with_suffix(decisions.SUFFIX)
    try:
        settings = stored.settings
        roles = Roles(**{role: archive.from_json(name) for role, name in settings["roles"].items()})
        recipe, pictures = (settings["model"].get(name) for name in ("recipe", "image_input"))
        model = model_loading.from_files(
            stored.files,
            ModelSettings(
                **settings["model"]
                | {"recipe": recipe and Recipe(**recipe), "image_input": pictures and ImageInput(**pictures)}
            ),
            trust,
            {str(library): str(version) for library, version in settings["libraries"].items()},
        )
        review = decisions.History(
            tuple(decisions.Decision(**one) for one in settings["decisions"]), settings["skipped"]
        )
        if beside.is_file():
            review = decisions.read(beside)
        return StudyDefinition(
            train=stored.sources["train"],
            test=stored.sources.get("test"),
            roles=roles,
            model=replace(
                model, is_reopened=True, notices=[*remarks.from_json(settings["fit_notices"]), *model.notices]
            ),
            decisions=review.decisions,
            skipped=tuple(review.skipped),
            **{name: archive.from_json(settings[name]) for name in _PLAIN},
        )
    except (KeyError, TypeError, AttributeError, JSONDecodeError) as error:
        raise StorageError(f"{path.name} is damaged: its settings are incomplete; use another copy.") from error
