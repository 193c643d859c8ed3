"""A kept study as the dashboard holds it, with the small facts that pages show."""

import tempfile
import threading
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from datablame.analyses.checks import comparison
from datablame.analyses.influence import dominant_rows
from datablame.analyses.influence.scoring import cached_scores
from datablame.context import kept_studies, study_file
from datablame.context.definition import StudyDefinition
from datablame.data.rows import Dataset
from datablame.errors import StorageError
from datablame.estimators import registry
from datablame.estimators.declaration import Estimator
from datablame.models.capabilities import LINEAR_HEAD, REFIT
from datablame.numerics.arrays import Array
from datablame.results import beside, picture_column, without_pictures
from datablame.store import archive, decisions, process_memory
from datablame.study import Study

T = TypeVar("T")
_REMEMBERED = 16
LARGE_BYTES = 20_000_000


@dataclass(frozen=True)
class Choice:
    """An estimator as it stands for one study."""

    estimator: Estimator[Any]
    why_not: str | None
    seconds: float | None
    is_default: bool


class Opened:
    def __init__(self, study_id: str, study: Study, size: int) -> None:
        self.size = size
        self.id, self.study, self.context = study_id, study, study._context
        self._kept = self._derived_parts(self.definition)
        self._answers: dict[object, Any] = {}
        self._lock = threading.Lock()
        self.computing = threading.RLock()
        """Two tabs share this study's model, and a network's weights are swapped while it is used."""
        self.is_proven = self.definition.model.model is None

    def remembered(self, key: object, make: Callable[[], T]) -> T:
        """A page is drawn again at every click, so the last few things that it asked for stay in memory."""
        answers = self._answers
        if key in answers:
            found: T = answers[key]
        else:
            with self.computing:
                found = make()
        with self._lock:
            others = [item for item in self._answers.items() if item[0] != key]
            self._answers = dict([*others[-_REMEMBERED:], (key, found)])
        return found

    def with_decisions(self) -> StudyDefinition:
        return replace(
            self.context.definition_so_far(),
            decisions=decisions.current(kept_studies.decisions_of(self.id))[0],
            ranked_targets=tuple(np.flatnonzero(self.context.seen_targets()).tolist()),
        )

    @property
    def definition(self) -> StudyDefinition:
        return self.context.definition

    @property
    def data(self) -> Dataset:
        return self.context.raw_rows

    @property
    def title(self) -> str:
        return self.definition.title or "Study"

    @property
    def model_name(self) -> str:
        return self.context.model.name

    @property
    def loss_name(self) -> str:
        return self.context.model.loss_name

    @property
    def why_no_retraining(self) -> str | None:
        return self.context.model.why_not(REFIT)

    def tidy(self) -> None:
        """Before a worker takes as much memory again."""
        if self.size > LARGE_BYTES:
            process_memory.release()

    def keep_trained_model(self) -> None:
        """Once they are made, the default model and the vectors of texts and pictures belong in the saved study."""
        completed = self.context.definition_so_far()
        if self._derived_parts(completed) != self._kept and kept_studies.path_of(self.id).is_file():
            self._kept = self._derived_parts(completed)
            with suppress(StorageError):  # On a full disk the study stays as it was, and the answer still shows.
                study_file.save(completed, kept_studies.path_of(self.id))

    @staticmethod
    def _derived_parts(study: StudyDefinition) -> tuple[bool, bool]:
        return study.model.trained is not None, study.train.vectors is not None

    @property
    def owner(self) -> str:
        return kept_studies.owner_of(self.id)

    @property
    def path(self) -> str:
        """For a visitor, the name of the download."""
        return "study.datablame" if self.owner else str(kept_studies.path_of(self.id))

    @cached_property
    def needs_trust(self) -> bool:
        return any(name.endswith(".pkl") for name in archive.member_names(kept_studies.path_of(self.id)))

    def prediction(self, position: int) -> dict[str, Any]:
        return dict(self.predicted.iloc[[position]].to_dict("records")[0])

    def file(self) -> bytes:
        with tempfile.TemporaryDirectory() as folder:
            study_file.save(self.with_decisions(), Path(folder) / "study")
            return (Path(folder) / "study").read_bytes()

    def choices(self, own: bool) -> list[Choice]:
        """Every estimator: the default, then the others that apply, then the rest."""
        return self.remembered(("choices", own), lambda: self._choices(own))

    def _choices(self, own: bool) -> list[Choice]:
        model = self.context.model
        # Self-influence is asked of every training row, and the costs go by the number of targets.
        problem = self.context.problem(np.zeros(len(self.data.train) if own else 1, np.intp))
        default = registry.default(model, len(self.data.train))
        found = []
        for estimator in registry.ESTIMATORS.values():
            reason = registry.why_not(estimator, model, self_influence=own)
            seconds = None if reason else estimator.seconds(problem, estimator.options())
            found.append(Choice(estimator, reason, seconds, estimator.name == default))
        return sorted(found, key=lambda choice: (not choice.is_default, choice.why_not is not None))

    def dominance(self, method: str, options: dict[str, Any]) -> list[str]:
        """One target cannot show that the same rows top them all, so a dozen are tried where that is quick."""
        estimator, positions = (
            registry.find(method),
            np.unique(np.linspace(0, len(self.data.targets) - 1, 12).astype(np.intp)),
        )

        def tried() -> list[str]:
            if (
                estimator.family != "static gradient"
                or options.get("solver")
                or estimator.seconds(self.context.problem(positions), estimator.parse(options)) >= 0.5
            ):
                return []
            found = cached_scores(self.context, estimator, estimator.parse(options), positions).warnings
            return [warning for warning in found if warning.startswith(dominant_rows.OPENING)]

        return self.remembered(("dominance", method, *options.items()), tried)

    def rows(self, positions: Array, **findings: Any) -> pd.DataFrame:
        """Training rows as themselves, after the given per-row findings."""
        chosen = pd.DataFrame(
            {name: np.asarray(values)[positions] for name, values in findings.items()}, index=range(len(positions))
        )
        return beside(chosen, self.data.train.shown(positions))

    def top(self, values: Array, count: int) -> Array:
        """Places of the highest values above 0, without sorting all."""
        values = np.nan_to_num(values)
        positions = np.flatnonzero(
            (values >= np.partition(values, -min(count, len(values)))[-min(count, len(values))]) & (values > 0)
        )
        return positions[np.argsort(-values[positions], kind="stable")[:count]]

    def targets(self, positions: Array) -> pd.DataFrame:
        """Targets as themselves, after what the model made of them."""
        table = beside(self.predicted.iloc[positions].drop(columns="label"), self.data.targets.shown(positions))
        label = table.columns[self.predicted.shape[1] - 1]
        return table[[label, *(name for name in table.columns if name != label)]]

    def worst_targets(self, search: str) -> Array:
        """Places of the targets that hold every word of the search, the highest loss first."""
        return self.remembered(("targets", search), lambda: self._matching(search))

    def _matching(self, search: str) -> Array:
        matches = np.ones(len(self.data.targets), bool)
        for word in search.lower().split():
            matches &= self._searchable.str.contains(word, regex=False).to_numpy()
        order = np.argsort(-self.predicted["loss"].to_numpy(), kind="stable")
        order = order[matches[order]]
        exact = order == self.target_position(search.strip())
        return np.concatenate([order[exact], order[~exact]])

    def target_position(self, spelled: str | None) -> int | None:
        """The place of the target whose id is spelled so in a URL."""
        found = np.flatnonzero(self._spelled_ids == spelled)
        return int(found[0]) if len(found) else None

    def target_id(self, position: int) -> Hashable:
        target: Hashable = self.data.targets.ids[position : position + 1].tolist()[0]
        return target

    @cached_property
    def grouping_columns(self) -> list[Hashable]:
        """Those with few values first, and among them those that the model does not take, as a source would be."""
        table = without_pictures(self.data.train.table).iloc[:5000, :200]
        features = {self.data.label, *getattr(self.context.used_features(self.data.train), "columns", ())}
        counts = table.astype(dict.fromkeys(table.select_dtypes(["object", "str"]), "str")).nunique()
        return sorted(
            counts.index[counts > 1],
            key=lambda name: (counts[name] > 100, name in features, name == self.data.label, counts[name] > 8),
        )

    def quick_methods(self) -> list[str]:
        return comparison.quick_methods(self.context)

    @property
    def parameter_names(self) -> list[str]:
        return self.context.linear_proxy.head.parameter_names[:2000] if self.context.model.has(LINEAR_HEAD) else []

    def columns(self) -> pd.DataFrame:
        """How each column of the training data was read and what it is used for."""
        roles, train = self.definition.roles, self.data.train
        features = {str(name).casefold(): name for name in getattr(train.features, "columns", ())}
        unused = getattr(self.definition.model.expects, "unused", ())
        named = {name: role for role, name in reversed(roles.named().items())}
        described = []
        for name, column in train.table.items():
            feature = features.get(str(name).casefold())
            used = feature is not None and feature not in unused
            role = "feature" if used else named.get(name, "shown only")
            read = train.features[feature] if used else column
            if name in self.data.media or name == picture_column(train.table):
                described.append(
                    (
                        str(name),
                        role,
                        "free text" if self.data.media.get(name) == "text" else "pictures",
                        int(column.isna().sum()),
                        "",
                    )
                )
                continue
            text = column.head(5000).dropna().head(200).astype("str")
            described.append(
                (str(name), role, _kind(column, read), int(read.isna().sum()), ", ".join(text.unique()[:4]))
            )
        return pd.DataFrame(described, columns=["column", "role", "read as", "missing", "examples"]).set_index("column")

    @cached_property
    def predicted(self) -> pd.DataFrame:
        return self.study.predictions()

    @cached_property
    def _spelled_ids(self) -> Array:
        return np.array([str(one) for one in self.data.targets.ids.tolist()], dtype=object)

    @cached_property
    def _searchable(self) -> pd.Series:
        cells = without_pictures(self.data.targets.table).iloc[:, :100].astype("str").reset_index(drop=True)
        return pd.Series(self._spelled_ids, dtype="str").str.cat(cells, sep="\n", na_rep="").str.lower()


def _kind(given: pd.Series, read: pd.Series) -> str:
    if given.dtype.kind == "M" or read.dtype.kind == "M":
        return "dates"
    if read.dtype.kind in "iuf":
        from_dates = given.dtype.kind == "O" and pd.to_numeric(given, errors="coerce").isna().all()
        return "dates" if from_dates else "numbers"
    count = read.astype("str").nunique()
    return "one value" if count == 1 else f"{count:,} categories"
