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
from datablame.store.archived_sources import column_name


def save(definition: StudyDefinition, path: Path) -> None:
    model_files = model_loading.to_files(definition.model)
    settings = {
        "roles": asdict(definition.roles),
        "model": asdict(definition.model.settings),
        "libraries": model_loading.versions_in(model_files, definition.model),
        "fit_notices": remarks.to_json(notice for notice in definition.model.notices if notice.kind == "fit"),
        "seed": definition.seed,
        "metric": definition.metric,
        "positive": definition.positive,
        "title": definition.title,
        "encoding": definition.encoding,
        "held_out": definition.held_out,
        "ranked_targets": definition.ranked_targets,
        "left_out": definition.left_out,
        "verified": definition.verified,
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
        roles = Roles(**{role: column_name(name) for role, name in settings["roles"].items()})  # type: ignore[arg-type]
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
        ranked, left_out = settings["ranked_targets"], settings["left_out"]
        return StudyDefinition(
            train=stored.sources["train"],
            test=stored.sources.get("test"),
            roles=roles,
            model=replace(model, notices=[*remarks.from_json(settings.get("fit_notices", "[]")), *model.notices]),
            seed=settings["seed"],
            metric=settings["metric"],
            positive=settings["positive"],
            title=settings["title"],
            decisions=review.decisions,
            skipped=tuple(review.skipped),
            verified=settings["verified"],
            encoding=tuple(settings["encoding"]),
            held_out=tuple(settings["held_out"]),
            ranked_targets=None if ranked is None else tuple(ranked),
            left_out=left_out if left_out in (None, "identical") else tuple(left_out),
        )
    except (KeyError, TypeError, AttributeError, JSONDecodeError) as error:
        raise StorageError(f"{path.name} is damaged: its settings are incomplete; use another copy.") from error
