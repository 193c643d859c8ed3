"""Label Studio's exports: a row for each task, with its annotations as votes.

The full JSON export has a record for each task. JSON-MIN and CSV have a line for each annotation.
"""

import json
import statistics
from collections.abc import Hashable
from typing import Any

import pandas as pd

from datablame.errors import DataError

ANSWER_TYPES = ("choices", "rating", "number", "taxonomy", "textarea")
"""The kinds of result that are about a whole task."""
_BOOKKEEPING = ["annotator", "annotation_id", "lead_time", "created_at", "updated_at", "agreement"]
_TASK, _IS_TRUTH = " task", " ground truth"


def is_export(records: pd.DataFrame) -> bool:
    return is_full(records) or {"id", *_BOOKKEEPING[:3]} <= set(records)


def is_full(records: pd.DataFrame) -> bool:
    if records.empty or not {"data", "annotations"} <= set(records):
        return False
    return isinstance(records["data"].iloc[0], dict) and isinstance(records["annotations"].iloc[0], list)


def annotations(records: pd.DataFrame) -> tuple[pd.DataFrame, list[Hashable]]:
    """A line for each annotation, or for a task without any; and the columns that hold answers."""
    if not is_full(records):
        lines = records.map(_answer).assign(**{_TASK: pd.factorize(records["id"])[0], _IS_TRUTH: False})
        columns = [name for name in records if name not in ("id", *_BOOKKEEPING)]
        disputed = [name for name in columns if lines.groupby(_TASK)[name].nunique().max() > 1]
        return lines, disputed or [min(columns, key=lambda name: lines[name].nunique())]
    rows, answered = [], []
    for number, task in enumerate(records.to_dict("records")):
        for made in [one for one in task["annotations"] if not one.get("was_cancelled")] or [{}]:
            answered.append({result["from_name"]: _answer(result["value"]) for result in results(made)})
            author = made.get("completed_by")
            author = author.get("email") or author["id"] if isinstance(author, dict) else author
            about = {"annotator": author, _TASK: number, _IS_TRUTH: bool(made.get("ground_truth"))}
            rows.append({"id": task.get("id", number), **task["data"], **about})
    answers = pd.DataFrame(answered, dtype=object)
    if answers.columns.empty:
        raise DataError(
            "No task of the Label Studio export has a choice, a rating or a number as its answer; annotate whole "
            "tasks, since regions and spans cannot be labels."
        )
    # An imported column may be named as a question is. Its cells are nobody's answer.
    return pd.DataFrame(rows, dtype=object).assign(**answers), list(answers)


def by_task(records: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The table, and each question's votes as `Source.votes` holds them.

    A task's answer is its ground truth, or else the commonest one, and of those the first.
    """
    lines, questions = annotations(records)
    bookkeeping = ["annotator"] if is_full(records) else _BOOKKEEPING
    tasks = lines.drop_duplicates(_TASK).drop(columns=[*bookkeeping, _TASK, _IS_TRUTH], errors="ignore")
    table, votes = tasks.to_dict("list"), {}
    for question in questions:
        cast: list[list[Any]] = [[] for _ in range(len(tasks))]
        given = lines.loc[lines[question].notna(), [_TASK, "annotator", question, _IS_TRUTH]]
        for task, *vote in given.astype(object).itertuples(index=False):
            cast[task].append(vote)
        deciding = ([vote for vote in some if vote[2]] or some for some in cast)
        table[question] = [statistics.mode(vote[1] for vote in some) if some else None for some in deciding]
        votes[question] = [json.dumps([vote[:2] for vote in some if pd.notna(vote[0])]) for some in cast]
    return pd.DataFrame(table), pd.DataFrame(votes)


def results(annotation: dict[str, Any]) -> list[dict[str, Any]]:
    """Those about the whole task. One that is about a region has that region's place in its value."""
    return [one for one in annotation.get("result", ()) if one.get("type") in ANSWER_TYPES and len(one["value"]) == 1]


def _answer(value: Any) -> Any:
    """Without the wrapping of a single value. Several become a tuple."""
    while isinstance(value, dict | list) and len(value) == 1:
        [value] = value.values() if isinstance(value, dict) else value
    return tuple(map(str, value)) if isinstance(value, list) else str(value) if isinstance(value, dict) else value
