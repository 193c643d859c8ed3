"""A row under review, its buttons and the rows most like it, as HTML. Everything from the user is escaped."""

from collections.abc import Hashable, Sequence
from html import escape
from typing import Any

import numpy as np
import pandas as pd

from datablame import wording
from datablame._service import LabelIssues, OpenStudy, Review
from datablame.row_display import picture_address, picture_column
from datablame_app.components.shared import text

_MAX_CLASS_BUTTONS = 10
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
    buttons += [button("Skip", "skip", key="S")] * can_skip
    buttons += [button("Decide later", "reopen", key="L")] * bool(decided and not can_skip)
    if "surprise" in issue:
        claim += _badge(f"surprise {text.chance(issue['surprise'])}")
        reason, other_labels = (
            "The label is verified. If it is far from what similar rows have, check the features.",
            "",
        )
    else:
        claim += f" {'Suggested' if issue['flagged'] else 'Next likeliest'}: {_strong(issue['alternative'])}"
        if 0 < issue["score"] < 1 or not decided:
            claim += _badge(f"{text.chance(issue['score'])} likely wrong")
        relabel = button(
            f"Relabel as {text.short(issue['alternative'])}",
            "relabel",
            key="A",
            label=_spelling(study, issue["alternative"]),
            look="primary" if issue["flagged"] and (can_skip or not decided) else "",
        )
        buttons = [relabel, *buttons, _label_field(study)]
        reason = issue["reason"] + _harm_in_words(issue["harm"], review.loss, issues.harm_to)
        other_labels = _class_buttons(study)
    if is_random:
        claim += _badge("random check", "random")
    if decided:
        done = in_words(decided[0]["action"], decided[0]["new_label"])
        claim += _badge(f"{done} in bulk" if can_skip else done, "decided")
    elif position in review.skipped:
        claim += _badge("skipped", "decided")
    return (
        f'<div><p class="claim">{claim}</p><p class="quiet">{escape(reason)}</p></div>'
        f'<div class="line">{"".join(buttons)}</div>{other_labels}'
    )


def similar_rows(study: OpenStudy, review: Review, position: int) -> str:
    """The row itself, and the rows most like it."""
    positions = np.r_[position, review.similar(position)]
    table = study.data.labelled.shown(positions)
    labels = study.data.labelled.labels[positions]
    is_other_class = (labels != labels[0]) & study.has_classes
    label_spans = [
        f'<span class="{"other-label" if is_other else ""}">{_cell(label)}</span>'
        for label, is_other in zip(study.data.target_type.as_cells(labels), is_other_class, strict=True)
    ]
    texts = [name for name, medium in study.data.media.items() if medium == "text" and name in table]
    if (pictures := picture_column(table)) is not None:
        body = _pictures(table[pictures], label_spans)
    elif texts:
        body = _texts(table[texts], label_spans)
    else:
        body = _grid(table.drop(columns=study.data.label, errors="ignore"), study.data.label, label_spans)
    legend = " Another label is in orange." if is_other_class.any() else ""
    return f'{body}<p class="quiet">The row under review, then the rows most like it.{legend}</p>'


def button(title: str, action: str, *, key: str, label: str | None = None, look: str = "") -> str:
    attributes = f'class="{look}" data-action="{action}" data-key="{key}" aria-keyshortcuts="{key}"'
    if label is not None:
        attributes += f' data-label="{escape(label)}"'
    return f'<button type="button" {attributes}>{escape(title)}<kbd aria-hidden="true">{key}</kbd></button>'


def in_words(action: str, new_label: object) -> str:
    """What was done to a row, as plain text."""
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


def _harm_in_words(harm: float, loss: float, metric: str | None) -> str:
    if np.isnan(harm) or not loss:
        return ""
    if metric is not None:
        if abs(harm) < _LEAST_METRIC_CHANGE:
            return f" Changing it would hardly move the {metric}."
        size = np.format_float_positional(abs(harm), precision=1, fractional=False, trim="-")
        return f" Changing it would {'improve' if harm > 0 else 'worsen'} the {metric} by about {size}."
    if abs(harm / loss) < wording.NEGLIGIBLE:
        return " Changing it would hardly move the model's loss."
    size = wording.share(abs(harm / loss))
    return f" Changing it would {'lower' if harm > 0 else 'raise'} the model's loss by about {size}."


def _strong(value: object) -> str:
    return f"<strong>{escape(text.short(value)) or '(empty)'}</strong>"


def _badge(words: str, look: str = "") -> str:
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
    lines = []
    for line, (row_id, *cells) in enumerate(table.itertuples(name=None)):
        contents = "".join(f"<td>{content}</td>" for content in (labels[line], *map(_cell, cells)))
        lines.append(f"<tr {_look(line)}><th>{_cell(row_id)}</th>{contents}</tr>")
    return f'<div class="grid"><table><thead><tr>{head}</tr></thead><tbody>{"".join(lines)}</tbody></table></div>'


def _look(line: int) -> str:
    return "" if line else 'class="this"'


def _cell(value: object) -> str:
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return ""
    return escape(text.short(text.cell(value)))
