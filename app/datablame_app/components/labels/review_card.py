"""A row under review, its buttons and the rows most like it, as HTML. Everything from the user is escaped."""

from collections.abc import Hashable, Sequence
from html import escape
from itertools import zip_longest
from typing import Any

import numpy as np
import pandas as pd

from datablame._service import LabelIssues, OpenStudy, Review
from datablame.plots.style import Array
from datablame.row_display import cell_text, picture_address, picture_column
from datablame.wording import Scale
from datablame_app.components.shared import text

_MAX_CLASS_BUTTONS = 10
"""One for each number key."""
_LEAST_METRIC_CHANGE = 1e-5
_MAX_COLUMNS = 60
_MAX_CHARACTERS = 20_000


def question(
    study: OpenStudy, review: Review, *, issues: LabelIssues, position: int, can_skip: bool, is_random: bool = False
) -> str:
    """What the audit says about the row, and the buttons. A label that is a recorded fact is not questioned."""
    issue = issues.table.iloc[[position]].to_dict("records")[0]
    decided = review.decided.iloc[np.flatnonzero(review.positions == position)].to_dict("records")
    claim = f"Row {_strong(issues.table.index[position])} is labelled {_strong(issue['label'])}."
    buttons = [button(f"Keep {text.short(issue['label'], 30)}", "keep", key="K"), button("Drop", "drop", key="D")]
    if can_skip:
        buttons.append(button("Skip", "skip", key="S"))
    elif decided:
        buttons.append(button("Decide later", "reopen", key="L"))
    if "surprise" in issue:
        claim += badge(f"surprise {text.chance(issue['surprise'])}")
        reason = "The label is verified. If it is far from what similar rows have, check the features."
        other_labels = ""
    else:
        unflagged = "Next likeliest" if study.has_classes else "Expected"
        claim += f" {'Suggested' if issue['flagged'] else unflagged}: {_strong(issue['alternative'])}"
        if 0 < issue["score"] < 1 or not decided:
            claim += badge(f"{text.chance(issue['score'])} likely wrong")
        relabel = button(
            f"Relabel as {text.short(issue['alternative'])}",
            "relabel",
            key="A",
            label=_spelling(study, issue["alternative"]),
            look="primary" if issue["flagged"] and (can_skip or not decided) else "",
        )
        buttons = [relabel, *buttons, _label_field(study)]
        reason = issue["reason"] + _harm_in_words(issue["harm"], review.loss, study.scale_of("loss"), issues.harm_to)
        other_labels = _class_buttons(study)
    if is_random:
        claim += badge("random check", "random")
    if decided:
        done = _in_words(decided[0]["action"], decided[0]["new_label"])
        claim += badge(f"{done} in bulk" if can_skip else done, "decided")
    elif position in review.skipped:
        claim += badge("skipped", "decided")
    return (
        f'<div><p class="claim">{claim}</p><p class="quiet">{escape(reason)}</p></div>'
        f'<div class="line">{"".join(buttons)}</div>{other_labels}'
    )


def similar_rows(study: OpenStudy, review: Review, position: int) -> str:
    """The row itself, and the rows most like it."""
    positions = np.r_[position, review.similar(position)]
    labels = study.data.labelled.labels[positions]
    legend = " Another label is in orange." if study.has_classes and (labels != labels[0]).any() else ""
    rows = side_by_side(study, study.data.labelled.shown(positions), labels)
    return f'{rows}<p class="quiet">The row under review, then the rows most like it.{legend}</p>'


def side_by_side(study: OpenStudy, table: pd.DataFrame, labels: Array, badges: Sequence[str] = ()) -> str:
    """Rows to compare with the first. `labels` are encoded, and `badges` has HTML to follow each."""
    is_other_class = (labels != labels[0]) & study.has_classes
    captions = [
        f'<span class="{"other-label" if is_other else ""}">{_cell(label)}</span>'
        for label, is_other in zip(study.data.target_type.as_cells(labels), is_other_class, strict=True)
    ]
    captions = [caption + more for caption, more in zip_longest(captions, badges, fillvalue="")]
    if (pictures := picture_column(table)) is not None:
        return _pictures(table[pictures], captions)
    if texts := study.text_columns(table):
        return _texts(table[texts], captions)
    return _grid(table.drop(columns=study.data.label, errors="ignore"), study.data.label, captions)


def button(title: str, action: str, *, key: str, label: str | None = None, look: str = "") -> str:
    attributes = f'class="{look}" data-action="{action}" data-key="{key}" aria-keyshortcuts="{key}"'
    if label is not None:
        attributes += f' data-label="{escape(label)}"'
    return f'<button type="button" {attributes}>{escape(title)}<kbd aria-hidden="true">{key}</kbd></button>'


def decisions_in_words(review: Review) -> pd.Series:
    """By position, what was done to each row that was skipped or decided, as plain text. The latest come last."""
    decided = review.decided
    words = ["skipped"] * len(review.skipped) + list(map(_in_words, decided["action"], decided["new_label"]))
    return pd.Series(words, np.r_[review.skipped, review.positions], dtype=object)


def last_step(review: Review) -> str:
    """What Undo would take back, as plain text."""
    step = review.last_step
    if len(step) == 1:
        return f"Row {text.short(step.index[0], 24)} {_in_words(*step[['action', 'new_label']].iloc[0])}"
    return f"{len(step):,} rows at once" if len(step) else ""


def _in_words(action: str, new_label: object) -> str:
    if action == "relabel":
        return f"relabelled as {text.short(new_label)}"
    return {"keep": "kept", "drop": "dropped", "skip": "skipped", "reopen": "left for later"}[action]


def label_from(study: OpenStudy, spelling: str) -> Any:
    """The label that a button or a field has sent."""
    return study.data.classes.tolist()[int(spelling)] if study.has_classes else float(spelling)


def _spelling(study: OpenStudy, label: Any) -> str:
    """A class goes to the browser as its number, since its own value may be of any type."""
    return str(study.data.classes.tolist().index(label) if study.has_classes else label)


def _class_buttons(study: OpenStudy) -> str:
    if not 2 < len(study.data.classes) <= _MAX_CLASS_BUTTONS:
        return ""
    buttons = [
        button(text.short(name), "relabel", key=str((number + 1) % 10), label=str(number), look="minor")
        for number, name in enumerate(study.data.classes.tolist())
    ]
    return f'<div class="line">{"".join(buttons)}</div>'


def _label_field(study: OpenStudy) -> str:
    """For a number, or one of many classes. It acts only at Enter or its own button, and not when it is left."""
    common = 'name="label" aria-label="Another label" required'
    if not study.has_classes:
        field = f'<input {common} type="number" step="any" placeholder="Another label">'
    elif len(study.data.classes) > _MAX_CLASS_BUTTONS:
        names = [escape(text.short(name)) for name in study.data.classes.tolist()]
        options = "".join(f'<option value="{number}">{name}</option>' for number, name in enumerate(names))
        field = f'<select {common}><option value="">Another label</option>{options}</select>'
    else:
        return ""
    return f'<form class="line">{field}<button>Use it</button></form>'


def _harm_in_words(harm: float, loss: float, scale: Scale, metric: str | None) -> str:
    if np.isnan(harm) or not loss:
        return ""
    if metric is None:
        return f" If it is changed, the {scale.word} {scale.movement(loss, max(loss - harm, 0))}, by an estimate."
    if abs(harm) < _LEAST_METRIC_CHANGE:
        return f" Changing it would hardly move the {metric}."
    size = np.format_float_positional(abs(harm), precision=1, fractional=False, trim="-")
    return f" Changing it would {'improve' if harm > 0 else 'worsen'} the {metric} by about {size}."


def _strong(value: object) -> str:
    return f"<strong>{escape(text.short(value)) or '(empty)'}</strong>"


def badge(words: str, look: str = "") -> str:
    return f' <span class="badge {look}">{escape(words)}</span>'


def _pictures(files: pd.Series, labels: Sequence[str]) -> str:
    figures = []
    for line, (row_id, file) in enumerate(files.items()):
        name = escape(str(row_id))
        address = picture_address(file, 192 if line else 384) if isinstance(file, bytes) else ""
        caption = f"<figcaption>{labels[line]}</figcaption>"
        figures.append(f'<figure {_look(line)} title="{name}"><img alt="{name}" src="{address}">{caption}</figure>')
    return f'<div class="pictures">{"".join(figures)}</div>'


def _texts(table: pd.DataFrame, labels: Sequence[str]) -> str:
    figures = []
    for line, (row_id, *cells) in enumerate(table.itertuples(name=None)):
        words = "\n".join(str(cell) for cell in cells if not pd.isna(cell))
        if len(words) > _MAX_CHARACTERS:
            words = f"{words[:_MAX_CHARACTERS]}…"
        caption = f'<figcaption title="Row {escape(str(row_id))}">{labels[line]}</figcaption>'
        figures.append(f"<figure {_look(line)}>{caption}<p>{escape(words)}</p></figure>")
    return f'<div class="texts">{"".join(figures)}</div>'


def _grid(table: pd.DataFrame, label_name: Hashable, labels: Sequence[str]) -> str:
    table = table.iloc[:, :_MAX_COLUMNS]
    head = "".join(f"<th>{_cell(name)}</th>" for name in ("", label_name, *table.columns))
    rows, lines = table.astype(object).map(_cell).to_numpy(), []
    for line, (row_id, cells) in enumerate(zip(table.index, rows, strict=True)):
        looks = np.where(cells != rows[0], ' class="differs"', "")
        contents = "".join(f"<td{look}>{cell}</td>" for look, cell in zip(looks, cells, strict=True))
        lines.append(f"<tr {_look(line)}><th>{_cell(row_id)}</th><td>{labels[line]}</td>{contents}</tr>")
    return f'<div class="grid"><table><thead><tr>{head}</tr></thead><tbody>{"".join(lines)}</tbody></table></div>'


def _look(line: int) -> str:
    return "" if line else 'class="this"'


def _cell(value: object) -> str:
    return escape(text.short(cell_text(value)))
