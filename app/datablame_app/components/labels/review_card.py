"""What the deck says about one row, and its buttons, as HTML. Everything from the user is escaped."""

from html import escape
from typing import Any

import numpy as np

from datablame import wording
from datablame._service import LabelIssues, OpenStudy, Review
from datablame_app.components.shared import text

_MAX_CLASS_BUTTONS = 10
_LEAST_METRIC_CHANGE = 1e-5


def html(study: OpenStudy, review: Review, *, issues: LabelIssues, position: int, can_skip: bool) -> str:
    issue = issues.table.iloc[[position]].to_dict("records")[0]
    decided = review.decided.iloc[np.flatnonzero(review.positions == position)].to_dict("records")
    badges = f'<span class="badge">{text.chance(issue["score"])} likely wrong</span>'
    buttons = [
        button(
            f"Relabel as {text.short(issue['alternative'])}",
            "relabel",
            key="A",
            label=_spelling(study, issue["alternative"]),
            look="primary" if issue["flagged"] and not decided else "",
        ),
        button("Keep", "keep", key="K"),
        button("Drop", "drop", key="D"),
    ]
    if can_skip:
        buttons.append(button("Skip", "skip", key="S"))
    if decided:
        badges += (
            f' <span class="badge decided">{escape(in_words(decided[0]["action"], decided[0]["new_label"]))}</span>'
        )
        buttons.append(button("Decide later", "reopen", key="L"))
    elif position in review.skipped:
        badges += ' <span class="badge decided">skipped</span>'
    harm = _harm_in_words(issue["harm"], review.loss, issues.harm_to)
    return (
        f'<div><p class="claim">Row {_strong(issues.table.index[position])} is labelled {_strong(issue["label"])}. '
        f"{'Suggested' if issue['flagged'] else 'Next likeliest'}: {_strong(issue['alternative'])} {badges}</p>"
        f'<p class="quiet">{escape(issue["reason"] + harm)}</p></div>'
        f'<div class="line">{"".join(buttons)}{_label_field(study)}</div>{_class_buttons(study)}'
    )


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
        return " Changing it would hardly move the model's error."
    size = wording.share(abs(harm / loss))
    return f" Changing it would {'lower' if harm > 0 else 'raise'} the model's error by about {size}."


def _strong(value: object) -> str:
    return f"<strong>{escape(text.short(value)) or '(empty)'}</strong>"
