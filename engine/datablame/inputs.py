"""Everything that defines a study, as the user gave it. This is what a saved study holds."""

from dataclasses import asdict, dataclass, field, replace
from numbers import Integral
from pathlib import Path

from datablame.data.roles import Roles
from datablame.data.sources import Source
from datablame.errors import OptionError, StorageError
from datablame.models import handover
from datablame.models.given import GivenModel, ModelSettings
from datablame.models.image_input import ImageInput
from datablame.models.recipe import Recipe
from datablame.store import archive, decisions
from datablame.store.decisions import Decision


@dataclass(frozen=True, eq=False)
class Inputs:
    train: Source
    test: Source | None = None
    roles: Roles = field(default_factory=Roles)
    model: GivenModel = field(default_factory=GivenModel)
    seed: int = 0
    title: str | None = None
    decisions: tuple[Decision, ...] = ()
    encoding: tuple[str, ...] = ()
    """How the sources' vectors were made, in words."""
    held_out: tuple[int, ...] = ()
    """Positions in the training input of the rows that were held out before it was corrected."""
    ranked_targets: tuple[int, ...] | None = ()
    """Positions among the targets of those that rows were ranked for before saving. None if that was not recorded."""
    trained_on_test_copies: bool = False
    """Whether the default model was saved by a release that left copies of test rows in its training rows."""
    owner: str = ""
    """A visitor's tag, for a study kept on a shared server. It is not saved."""

    def __post_init__(self) -> None:
        if not isinstance(self.seed, Integral) or not 0 <= self.seed < 2**31:
            raise OptionError(f"seed must be a whole number from 0 to {2**31 - 1}; got {self.seed!r}.")

    def without_vectors(self) -> "Inputs":
        train, test = (source and replace(source, vectors=None) for source in (self.train, self.test))
        return replace(self, train=train or self.train, test=test, encoding=())


def save(inputs: Inputs, path: Path) -> None:
    settings = {
        "roles": asdict(inputs.roles),
        "model": asdict(inputs.model.settings),
        "seed": inputs.seed,
        "title": inputs.title,
        "encoding": inputs.encoding,
        "held_out": inputs.held_out,
        "ranked_targets": inputs.ranked_targets,
        "trained_on_test_copies": inputs.trained_on_test_copies,
        "decisions": [asdict(decision) for decision in inputs.decisions],
    }
    sources = {"train": inputs.train} | ({} if inputs.test is None else {"test": inputs.test})
    archive.write(path, archive.Archive(settings, sources, handover.to_files(inputs.model)))


def load(path: Path, trust: bool, stays: bool = False) -> Inputs:
    """Decisions that the dashboard keeps beside the file are newer than those in it."""
    stored, beside = archive.read(path, stays), path.with_suffix(decisions.SUFFIX)
    try:
        settings = stored.settings
        roles = Roles(**{role: archive.column_name(name) for role, name in settings["roles"].items()})  # type: ignore[arg-type]
        recipe, pictures = (settings["model"].get(name) for name in ("recipe", "image_input"))
        model = handover.from_files(
            stored.files,
            ModelSettings(
                **settings["model"]
                | {"recipe": recipe and Recipe(**recipe), "image_input": pictures and ImageInput(**pictures)}
            ),
            trust,
        )
        made = (
            decisions.current(beside)[0]
            if beside.is_file()
            else tuple(Decision(**one) for one in settings.get("decisions", ()))
        )
        ranked = settings.get("ranked_targets")
        return Inputs(
            train=stored.sources["train"],
            test=stored.sources.get("test"),
            roles=roles,
            model=model,
            seed=settings["seed"],
            title=settings["title"],
            decisions=made,
            encoding=tuple(settings.get("encoding", ())),
            held_out=tuple(settings.get("held_out", ())),
            ranked_targets=None if ranked is None else tuple(ranked),
            trained_on_test_copies=settings.get("trained_on_test_copies", model.trained is not None),
        )
    except (KeyError, TypeError, AttributeError) as error:
        raise StorageError(f"{path.name} is damaged: its settings are incomplete; use another copy.") from error
