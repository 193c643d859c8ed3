"""The sentence at the top of each page, as Markdown with the user's text escaped."""

import numpy as np
import pandas as pd

from datablame import Influence, SelfInfluence
from datablame._service import CooksDistance, Metrics, OpenStudy, ParameterChange
from datablame.plots.style import Array
from datablame.results import Unit, holding_half
from datablame.wording import NEGLIGIBLE, figure
from datablame_app.components.shared.slice_picker import Slice
from datablame_app.components.shared.text import count, literal, short, strong


def model(study: OpenStudy, metrics: Metrics, chosen: str) -> str:
    """`chosen` is the name of the metric that the user follows."""
    whose = "The" if study.definition.model.is_fitted_here else "Your"
    subject = f"{whose} {literal(study.model_name)}"
    label = strong(study.data.label)
    has, gets = ("have", "get") if study.definition.model.settings.stored_predictions else ("has", "gets")
    rows = count(len(study.data.targets), f"{study.targets.kind} row")
    if study.writes_texts:
        return f"{subject} has a mean log loss of **{short(metrics.table['model'].iloc[0])}** for {label} on {rows}."
    usual, constant = ("accuracy", "the commonest class") if study.has_classes else ("rmse", "the mean")
    title, value, baseline = metrics.written.get(chosen, metrics.written[usual])
    if chosen != usual and chosen in metrics.written:
        return f"{subject} {has} {title} **{value}** for {label} on {rows}; always giving {constant} has {baseline}."
    if study.has_classes:
        return f"{subject} {gets} {label} right on **{value}** of {rows}; always giving {constant} gets {baseline}."
    return f"{subject} misses {label} by **{value}** (RMSE) on {rows}; always giving {constant} misses by {baseline}."


def prediction(study: OpenStudy, target: int) -> str:
    """The start of a sentence that `leading_rows` ends."""
    row = study.targets.prediction_at(target)
    subject = f"{study.targets.kind.capitalize()} row {strong(study.targets.id_at(target))}"
    if study.writes_texts:
        return f"{subject} has a log loss of **{short(row['loss'])}**"
    if "confidence" not in row:
        confidence = ""
    elif row["confidence"] > 0.995:
        confidence = " (99%+ sure)"
    else:
        confidence = f" ({min(row['confidence'], 0.99):.0%} sure)"
    if study.has_classes and row["label"] == row["predicted"]:
        return f"{subject} is rightly predicted as {strong(row['label'])}{confidence}"
    return f"{subject} is {strong(row['label'])}, and the model predicts {strong(row['predicted'])}{confidence}"


def slice_figure(study: OpenStudy, metric: str, chosen: Slice, against: Slice | None = None) -> str:
    """The start of a sentence that `leading_rows` ends."""
    scale = study.scale_of(metric)
    is_mean = scale.is_loss and not scale.is_squared
    title = "mean loss" if is_mean else scale.title

    def value(part: Slice) -> str:
        return f"**{short(scale.shown(study.targets.figure(metric, part.positions)))}**"

    def named(part: Slice) -> str:
        return f"{value(part)} for **{literal(part.name)}** ({count(len(part.positions), 'row')})"

    if against is not None:
        return f"The {title} is {named(chosen)}, against {named(against)}"
    rows = count(len(chosen.positions), "row")
    if is_mean:
        return f"These {rows} have a {title} of {value(chosen)}"
    return f"The {title} of these {rows} is {value(chosen)}"


def leading_rows(study: OpenStudy, influence: Influence, targets: Array) -> str:
    """The end of a sentence, which names the first training row of each side if any row makes a difference."""
    scores = np.nan_to_num(influence.values[0])
    verbs = influence.sides[::-1]
    if influence.measure == "prediction":
        verbs = ("supports that", "opposes it") if study.has_classes else ("raises it", "lowers it")
    size = ""
    loss = study.targets.mean_loss(targets)
    if influence.measure == "loss" and influence.unit == Unit.LOSS_CHANGE and loss > 0:
        if np.abs(scores).max() < NEGLIGIBLE * loss:
            return f"; no single training row changes that by as much as {NEGLIGIBLE:.1%}."
        scale = study.scale_of("loss")
        if scores.min() < 0 and 0.01 <= (fall := 1 - scale.shown(loss + scores.min()) / scale.shown(loss)) < 1:
            size = f": without it, the {scale.word} would be about **{fall:.0%}** lower"
    clauses = [
        f"row {strong(study.id_at(int(side.argmax())))} {verb} most"
        for side, verb in zip((scores, -scores), verbs, strict=True)
        if side.max() > 0
    ]
    return f"; training {' and '.join(clauses)}{size}." if clauses else "; no single training row changes that."


def memorization(scores: SelfInfluence) -> str:
    values = np.nan_to_num(scores.values)
    half, stands_out = holding_half(values)
    if not half:
        return "No training row does anything for its own prediction."
    if not stands_out:
        return f"No row stands out: it takes {half:,} of the {len(values):,} to hold half of all self-influence."
    verb = "holds" if half == 1 else "hold"
    return (
        f"**{count(half, 'row')}** of {len(values):,} {verb} half of all self-influence, "
        f"and the model leans most on having seen row {strong(scores.train_ids[values.argmax()])}."
    )


def known_by_heart(scores: SelfInfluence, predictions: pd.DataFrame) -> str:
    """For a language model. Nothing predicts a plain text's first token, so only the rest has to match."""
    pairs = zip(predictions["label"], predictions["predicted"], strict=True)
    verbatim = sum(bool(predicted) and label.endswith(predicted) for label, predicted in pairs)
    amount = f"**{verbatim:,}**" if verbatim else "none"
    return (
        f"The model writes {amount} of its {len(predictions):,} training texts word for word. "
        f"Row {strong(scores.train_ids[scores.values.argmax()])} scores highest."
    )


def predictability(scores: SelfInfluence) -> str:
    values = np.nan_to_num(scores.values, nan=np.inf)
    worst = values.argmin()
    if (tied := int((values == values[worst]).sum())) > 1:
        return f"Models that never saw them do worst on **{tied:,} rows**, tied at {literal(short(values[worst]))}."
    return f"Models that never saw it do worst on row {strong(scores.train_ids[worst])}."


def cooks_distance(found: CooksDistance) -> str:
    distances, above = found.table["cooks_distance"], int(found.stands_out.sum())
    if not above:
        return (
            f"No row stands out: all {len(distances):,} are below the usual threshold for a row that moves the model."
        )
    verb = "is" if above == 1 else "are"
    times = distances.max() / distances.mean()
    return (
        f"Row {strong(distances.idxmax())} moves the model most, with **{times:,.0f} times** the average distance. "
        f"**{count(above, 'row')}** of {len(distances):,} {verb} above the usual threshold."
    )


def parameter_change(change: ParameterChange, name: str) -> str:
    """For one parameter, and the first row."""
    value = change.theta[name]
    without = value - change.table[name].iloc[0]
    with_it, without_it = (literal(figure(one, 4)) for one in (value, without))
    flip = " Its sign flips." if value * without < 0 else ""
    return f"{strong(name)} is {with_it} with this row, and {without_it} without it.{flip}"
