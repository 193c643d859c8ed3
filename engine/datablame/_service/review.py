"""A study's review as it stands on disk. Rows are named by their positions among the labelled rows."""

import threading
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, cast

import numpy as np
import pandas as pd

from datablame._service.open_study import OpenStudy
from datablame.analyses.changes import change, export
from datablame.analyses.changes.export import corrected_title
from datablame.analyses.diagnoses.labels import audit, label_issues, review, votes
from datablame.analyses.diagnoses.labels.label_issues import LabelIssues
from datablame.analyses.diagnoses.leaks.duplicates import Duplicates
from datablame.analyses.overview.repair import result
from datablame.analyses.overview.repair.plan import Plan
from datablame.context import kept_studies
from datablame.context.study_context import StudyContext
from datablame.data.io.corrections import corrected_file
from datablame.errors import OptionError, listing
from datablame.jobs.requests import Request, Result, Reviewed
from datablame.numerics.arrays import Array
from datablame.results import beside
from datablame.store import decisions
from datablame.store.decisions import Decision
from datablame.store.digest import digest

_deciding = threading.Lock()


class Review:
    """Made anew for each drawing of a page, so that it shows what other tabs have decided."""

    def __init__(self, study: OpenStudy, reviewer: decisions.Reviewer | None = None) -> None:
        self._reviewer = reviewer
        self._study = study
        self._context = study.context
        self._path = kept_studies.decisions_of(study.id)
        self.history = decisions.read(self._path, reviewer)
        self.decided = change.decisions_table(study.data, self.history.decisions)
        self.positions: Array = study.data.labelled.ids.get_indexer(self.decided.index)
        self.skipped = self._positions_of(self.history.skipped)
        self.changes = int((self.decided["action"] != "keep").sum())
        answers = [one.action != "keep" for one in self.history.decisions if not one.bulk]
        self.checked, self.hits = len(answers), sum(answers)
        """How many rows a person looked at, and changed. What was accepted in bulk is neither."""

    @staticmethod
    def new_reviewer(study: OpenStudy) -> decisions.Reviewer:
        return decisions.Reviewer.joining(kept_studies.decisions_of(study.id))

    def so_far(self, request: Request[Result]) -> Request[Result]:
        """The request, with its answer following the decisions made so far."""
        return Reviewed(request, self.history.decisions, self.history.skipped)

    def issues(self, measure: str | None = None) -> LabelIssues:
        """The audit, as the answers so far have taught it. It is quick once a `LabelIssuesRequest` has run."""
        return label_issues.issues(self._context, measure, self.history)

    def queue(self, order: str, annotator: Hashable | None = None, issues: LabelIssues | None = None) -> Array:
        """The rows that are left to ask about, the skipped ones last. Random ones may have been accepted in bulk.

        Beside the orders of `Study.to_review` there are "harm" and "surprise", which follow those columns of `issues`.
        """
        if order == "surprise":
            rows = self.ranking(issues or self.issues())
            return np.concatenate([rows[~np.isin(rows, np.r_[self.positions, self.skipped])], self.skipped])
        if order != "harm":
            return label_issues.to_review(self._context, cast(review.Order, order), annotator, self.history)
        rows, table = self.queue("likeliest", annotator), (issues or self.issues()).table
        # The flagged rows still come first: changing a right label can also seem to help.
        is_first = table["flagged"].to_numpy()[rows] & ~np.isin(rows, self.skipped)
        harm = np.where(is_first, table["harm"].fillna(0).to_numpy()[rows], -np.inf)
        return np.asarray(rows[np.argsort(-harm, kind="stable")])

    @staticmethod
    def ranking(issues: LabelIssues) -> Array:
        """All rows, the most suspect first or, where labels are recorded facts, the most surprising."""
        return np.argsort(
            -issues.table["surprise" if "surprise" in issues.table else "score"].to_numpy(), kind="stable"
        )

    def annotators(self) -> pd.DataFrame | None:
        """As `Study.annotators` gives it. None if the study names none."""
        return label_issues.annotators(self._context, self.history) if votes.are_named(self._context) else None

    @cached_property
    def loss(self) -> float:
        """The mean loss of the targets that a label's harm is measured on."""
        return self._study.targets.mean_loss(self._context.selection_targets)

    @property
    def last_step(self) -> pd.DataFrame:
        """What `undo` would take back, in the form of `decided`."""
        return change.decisions_table(self._study.data, self.history.last_step)

    @property
    def last_row(self) -> int | None:
        """The row of the last step, if that had only one."""
        rows = self._positions_of([decision.position for decision in self.history.last_step])
        return int(rows[0]) if len(rows) == 1 else None

    def decide(
        self,
        positions: Sequence[int],
        action: decisions.Action,
        new: Sequence[Any] | None = None,
        *,
        bulk: bool | None = None,
    ) -> None:
        """One step to undo. Relabelling a row as what it is keeps it.

        Unless `bulk` says otherwise, a step of several rows is taken as one that nobody looked at row by row.
        """
        is_bulk = len(positions) > 1 if bulk is None else bulk
        self._save(review.decisions_for(self._study.data, positions, action, new, bulk=is_bulk))

    def unsaved(self, arguments: Mapping[str, Any]) -> tuple[list[Decision], list[Decision]]:
        """What `drop` and `relabel`, as in `Study.what_if`, would add: for undecided rows, and in place of others."""
        data, held, labels = self._study.data, _by_position(self.history), arguments.get("relabel", {})
        dropped = data.labelled.ids.get_indexer(arguments.get("drop", [])).tolist()
        relabelled = data.labelled.ids.get_indexer(list(labels)).tolist()
        is_bulk = len(dropped) + len(relabelled) > 1
        batch = review.decisions_for(data, dropped, "drop", bulk=is_bulk)
        batch += review.decisions_for(data, relabelled, "relabel", list(labels.values()), bulk=is_bulk)
        replacing = [one for one in batch if not one.agrees_with(held.get(one.position, one))]
        return [one for one in batch if one.position not in held], replacing

    def add(self, arguments: Mapping[str, Any], is_replacing: bool) -> None:
        """Save those as one step."""
        new, replacing = self.unsaved(arguments)
        self._save(new + replacing if is_replacing else new)

    def _save(self, batch: Sequence[Decision]) -> None:
        """One step, unless it is refused. What holds already is not saved again, so a double click counts once."""
        with _deciding:
            if any(one.action != "skip" for one in batch):
                now = decisions.read(self._path, self._reviewer)
                held = _by_position(now)
                self._refuse_unseen({row: one for row, one in held.items() if row in now.by_others}, batch)
                batch = [one for one in batch if not _is_repeated(one, held.get(one.position))]
                review.extended(self._context, now, batch)
            if batch:
                decisions.record(self._path, batch, self._reviewer)

    def _refuse_unseen(self, by_others: Mapping[int, Decision], batch: Sequence[Decision]) -> None:
        """What another tab has decided since this review was read is not replaced."""
        seen = _by_position(self.history)
        unseen = {row: one for row, one in by_others.items() if one != seen.get(row)}
        if rows := [one.position for one in batch if not one.agrees_with(unseen.get(one.position, one))]:
            ids = listing(self._study.data.labelled.ids[self._positions_of(rows)], 3)
            raise OptionError(
                f"Another tab has decided row {ids} otherwise, so this step is not saved; see Decisions under Labels, "
                "and decide again to replace that."
            )

    def undo(self) -> None:
        decisions.undo(self._path, self._reviewer)

    def redo(self) -> None:
        decisions.redo(self._path, self._reviewer)

    def copies(self, found: Duplicates) -> pd.DataFrame:
        """Its table by position, with what the decisions leave to do about each row.

        A copy of a test row `is_leak` until it is dropped, unless training rows repeat each other as often. A set
        `is_open` while its kept rows have several labels, and of those that agree, each but the first `is_extra`.
        """
        data, answers = self._study.data, review.Answers.of(self._study.data, self.history)
        rows = data.labelled.ids.get_indexer(found.table.index)
        table = found.table.set_axis(rows).assign(label=answers.labels[rows], is_kept=answers.is_kept[rows])
        table["is_leak"] = table["is_kept"] & np.isin(rows, data.copies[:, 0])
        table["is_open"] = table["label"].where(table["is_kept"]).groupby(table["set"]).transform("nunique") > 1
        may_stay = table["is_kept"] & ~table["is_leak"]
        if self._study.definition.roles.split is not None:  # The user's own test rows are no training data.
            may_stay &= ~np.isin(rows, data.held_out)
        table["is_extra"] = may_stay & ~table["is_open"] & (may_stay.groupby(table["set"]).cumsum() > 1)
        return table

    def rows(self, positions: Array, findings: pd.DataFrame) -> pd.DataFrame:
        """Labelled rows as themselves, after `findings`, which has a line for each position."""
        return beside(findings, self._study.data.labelled.shown(positions))

    def similar(self, position: int) -> Array:
        near = audit.run(self._context).neighbours[position]
        return np.asarray(near[near >= 0])

    @property
    def file_name(self) -> str:
        return corrected_file.file_name(self._study.definition.train)

    def export(self, plan: Plan | None = None) -> corrected_file.Export:
        """The data as this repair leaves it or, without one, as the decisions alone do."""
        made = change.from_decisions(self._context, self.history.decisions) if plan is None else plan.change
        columns = None if plan is None else plan.columns
        key = ("export", digest(made.corrections(self._study.data)))
        return self._study.memo.remember(key, lambda: export.exported(self._context, made, columns=columns))

    def log(self, plan: Plan) -> pd.DataFrame:
        return result.log(self._context, plan)

    def report(self, plan: Plan) -> str:
        return result.html(self._reviewed, plan, self._study.title)

    def keep_repaired_study(self, plan: Plan) -> str:
        """The id of a new study of the repaired data."""
        definition = replace(result.repaired_definition(self._reviewed, plan), title=corrected_title(self._study.title))
        return kept_studies.check_and_add(definition, self._study.owner)

    @property
    def _reviewed(self) -> StudyContext:
        return self._context.reviewed(self.history.decisions, self.history.skipped)

    def _positions_of(self, origins: Sequence[int]) -> Array:
        positions = pd.Index(self._study.data.labelled.origins).get_indexer(list(origins))
        return np.asarray(positions[positions >= 0])


def _by_position(history: decisions.History) -> dict[int, Decision]:
    return {one.position: one for one in history.decisions}


def _is_repeated(new: Decision, held: Decision | None) -> bool:
    """To confirm by eye what was accepted in bulk is news."""
    return held is not None and new.agrees_with(held) and (new.bulk or not held.bulk)
