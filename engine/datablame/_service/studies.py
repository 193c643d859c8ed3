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

from datablame import inputs, shelf
from datablame.analyses import dominance
from datablame.data.rows import Dataset
from datablame.errors import StorageError
from datablame.estimators import registry
from datablame.estimators.declaration import Estimator
from datablame.models.capabilities import LINEAR_HEAD, REFIT
from datablame.numerics.arrays import Array
from datablame.questions import checks
from datablame.results import beside, picture_column, without_pictures
from datablame.store import archive, decisions, memory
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
        self.id, self.study, self.bench = study_id, study, study._bench
        self._kept = self.inputs
        self._answers: dict[object, Any] = {}
        self._lock = threading.Lock()
        self.computing = threading.RLock()
        """Two tabs share this study's model, and a network's weights are swapped while it is used."""
        self.is_proven = self.inputs.model.model is None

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

    def with_decisions(self) -> inputs.Inputs:
        return replace(
            self.inputs,
            decisions=decisions.current(shelf.decisions_of(self.id))[0],
            ranked_targets=tuple(np.flatnonzero(self.bench.seen()).tolist()),
        )

    @property
    def inputs(self) -> inputs.Inputs:
        return self.bench.inputs

    @property
    def data(self) -> Dataset:
        return self.bench.read

    @property
    def title(self) -> str:
        return self.inputs.title or "Study"

    @property
    def model_name(self) -> str:
        return self.bench.model.name

    @property
    def loss_name(self) -> str:
        return self.bench.model.loss_name

    @property
    def why_no_retraining(self) -> str | None:
        return self.bench.model.why_not(REFIT)

    def tidy(self) -> None:
        """Before a worker takes as much memory again."""
        if self.size > LARGE_BYTES:
            memory.release()

    def keep_trained_model(self) -> None:
        """Once they are made, the default model and the vectors of texts and pictures belong in the saved study."""
        if self.inputs is not self._kept and shelf.path_of(self.id).is_file():
            self._kept = self.inputs
            with suppress(StorageError):  # On a full disk the study stays as it was, and the answer still shows.
                inputs.save(self.inputs, shelf.path_of(self.id))

    @property
    def owner(self) -> str:
        return shelf.owner_of(self.id)

    @property
    def path(self) -> str:
        """For a visitor, the name of the download."""
        return "study.datablame" if self.owner else str(shelf.path_of(self.id))

    @cached_property
    def needs_trust(self) -> bool:
        return any(name.endswith(".pkl") for name in archive.member_names(shelf.path_of(self.id)))

    def prediction(self, place: int) -> dict[str, Any]:
        return dict(self.predicted.iloc[[place]].to_dict("records")[0])

    def file(self) -> bytes:
        with tempfile.TemporaryDirectory() as folder:
            inputs.save(self.with_decisions(), Path(folder) / "study")
            return (Path(folder) / "study").read_bytes()

    def choices(self, own: bool) -> list[Choice]:
        """Every estimator: the default, then the others that apply, then the rest."""
        return self.remembered(("choices", own), lambda: self._choices(own))

    def _choices(self, own: bool) -> list[Choice]:
        model = self.bench.model
        # Self-influence is asked of every training row, and the costs go by the number of targets.
        problem = self.bench.problem(np.zeros(len(self.data.train) if own else 1, np.intp))
        default = registry.default(model, len(self.data.train), own)
        found = []
        for estimator in registry.ESTIMATORS.values():
            reason = registry.why_not(estimator, model, own)
            seconds = None if reason else estimator.seconds(problem, estimator.options())
            found.append(Choice(estimator, reason, seconds, estimator.name == default))
        return sorted(found, key=lambda choice: (not choice.is_default, choice.why_not is not None))

    def dominance(self, method: str, options: dict[str, Any]) -> list[str]:
        """One target cannot show that the same rows top them all, so a dozen are tried where that is quick."""
        estimator, places = (
            registry.find(method),
            np.unique(np.linspace(0, len(self.data.targets) - 1, 12).astype(np.intp)),
        )

        def tried() -> list[str]:
            if (
                estimator.family != "static gradient"
                or options.get("solver")
                or estimator.seconds(self.bench.problem(places), estimator.parse(options)) >= 0.5
            ):
                return []
            found = self.bench.scores(estimator, estimator.parse(options), places).warnings
            return [warning for warning in found if warning.startswith(dominance.OPENING)]

        return self.remembered(("dominance", method, *options.items()), tried)

    def rows(self, places: Array, **findings: Any) -> pd.DataFrame:
        """Training rows as themselves, after the given per-row findings."""
        chosen = pd.DataFrame(
            {name: np.asarray(values)[places] for name, values in findings.items()}, index=range(len(places))
        )
        return beside(chosen, self.data.train.shown(places))

    def top(self, values: Array, count: int) -> Array:
        """Places of the highest values above 0, without sorting all."""
        values = np.nan_to_num(values)
        places = np.flatnonzero(
            (values >= np.partition(values, -min(count, len(values)))[-min(count, len(values))]) & (values > 0)
        )
        return places[np.argsort(-values[places], kind="stable")[:count]]

    def targets(self, places: Array) -> pd.DataFrame:
        """Targets as themselves, after what the model made of them."""
        table = beside(self.predicted.iloc[places].drop(columns="label"), self.data.targets.shown(places))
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
        exact = order == self.target_place(search.strip())
        return np.concatenate([order[exact], order[~exact]])

    def target_place(self, spelled: str | None) -> int | None:
        """The place of the target whose id is spelled so in a URL."""
        found = np.flatnonzero(self._spelled_ids == spelled)
        return int(found[0]) if len(found) else None

    def target_id(self, place: int) -> Hashable:
        target: Hashable = self.data.targets.ids[place : place + 1].tolist()[0]
        return target

    @cached_property
    def grouping_columns(self) -> list[Hashable]:
        """Those with few values first, and among them those that the model does not take, as a source would be."""
        table = without_pictures(self.data.train.table).iloc[:5000, :200]
        features = {self.data.label, *getattr(self.bench.used(self.data.train), "columns", ())}
        counts = table.astype(dict.fromkeys(table.select_dtypes(["object", "str"]), "str")).nunique()
        return sorted(
            counts.index[counts > 1],
            key=lambda name: (counts[name] > 100, name in features, name == self.data.label, counts[name] > 8),
        )

    def quick_methods(self) -> list[str]:
        return checks.quick_methods(self.bench)

    @property
    def parameter_names(self) -> list[str]:
        return self.bench.linear_head.parameter_names[:2000] if self.bench.model.has(LINEAR_HEAD) else []

    def columns(self) -> pd.DataFrame:
        """How each column of the training data was read and what it is used for."""
        roles, train = self.inputs.roles, self.data.train
        features = {str(name).casefold(): name for name in getattr(train.features, "columns", ())}
        unused = getattr(self.inputs.model.expects, "unused", ())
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
