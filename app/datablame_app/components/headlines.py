"""The sentence at the top of each page, as Markdown with the user's text escaped."""

import re

import numpy as np
import pandas as pd

from datablame import SelfInfluence
from datablame._service import OpenStudy
from datablame.jobs.requests import InfluenceRequest
from datablame.plots.style import Array
from datablame_app.components.text import count, literal, short, strong


def model(study: OpenStudy, metrics: pd.DataFrame) -> str:
    whose = "The" if study.definition.model.is_fitted_here else "Your"
    subject = f"{whose} {literal(study.model_name)}"
    label = strong(study.data.label)
    rows = count(len(study.data.targets), f"{study.targets.kind} row")
    if study.has_classes:
        accuracy, baseline = metrics.loc["accuracy"]
        return (
            f"{subject} gets {label} right on **{accuracy:.1%}** of {rows}; "
            f"always giving the commonest class gets {baseline:.1%}."
        )
    error, baseline = metrics.loc["RMSE"]
    return (
        f"{subject} misses {label} by **{short(error)}** (RMSE) on {rows}; "
        f"always giving the mean misses by {short(baseline)}."
    )


def prediction(study: OpenStudy, target: int) -> str:
    """The start of a sentence that `leading_rows` ends."""
    row = study.targets.prediction_at(target)
    subject = f"{study.targets.kind.capitalize()} row {strong(study.targets.id_at(target))}"
    if "confidence" not in row:
        confidence = ""
    elif row["confidence"] > 0.995:
        confidence = " (99%+ sure)"
    else:
        confidence = f" ({min(row['confidence'], 0.99):.0%} sure)"
    if study.has_classes and row["label"] == row["predicted"]:
        return f"{subject} is rightly predicted as {strong(row['label'])}{confidence}"
    return f"{subject} is {strong(row['label'])}, and the model predicts {strong(row['predicted'])}{confidence}"


def slice_loss(study: OpenStudy, targets: Array, against: Array | None) -> str:
    """The start of a sentence that `leading_rows` ends."""
    loss = short(study.targets.mean_loss(targets))
    opening = f"These {count(len(targets), 'row')} have a mean {study.loss_name} of **{loss}**"
    if against is None:
        return opening
    return f"{opening}, against **{short(study.targets.mean_loss(against))}** for the other slice"


def leading_rows(study: OpenStudy, request: InfluenceRequest, *, helpful: Array, harmful: Array) -> str:
    """The end of a sentence, which names the first training row of each side."""
    if request.against is not None:
        verbs = ("narrows the gap", "widens it")
    elif request.measure == "loss" or request.joint:
        verbs = ("helps", "hurts")
    elif study.has_classes:
        verbs = ("supports that", "opposes it")
    else:
        verbs = ("raises it", "lowers it")
    clauses = [
        f"row {strong(study.data.train.ids[positions[0]])} {verb} most"
        for positions, verb in zip((helpful, harmful), verbs, strict=True)
        if len(positions)
    ]
    return f"; training {' and '.join(clauses)}." if clauses else "; no single training row changes that."


def memorization(scores: SelfInfluence) -> str:
    values = np.nan_to_num(scores.values)
    descending = np.sort(np.maximum(values, 0))[::-1]
    if not descending.any():
        return "No training row does anything for its own prediction."
    half = int(np.searchsorted(np.cumsum(descending), descending.sum() / 2)) + 1
    verb = "holds" if half == 1 else "hold"
    return (
        f"**{count(half, 'row')}** of {len(values):,} {verb} half of all self-influence, "
        f"and the model leans most on having seen row {strong(scores.train_ids[values.argmax()])}."
    )


def predictability(scores: SelfInfluence) -> str:
    worst = np.nan_to_num(scores.values, nan=np.inf).argmin()
    return f"Models that never saw it do worst on row {strong(scores.train_ids[worst])}."


def cooks_distance(table: pd.DataFrame) -> str:
    distances = table["cooks_distance"]
    above = int((distances > table.attrs["threshold"]).sum())
    verb = "is" if above == 1 else "are"
    return (
        f"Row {strong(distances.idxmax())} moves the model most, with a distance of {literal(short(distances.max()))}, "
        f"and **{count(above, 'row')}** of {len(table):,} {verb} above the usual threshold of 4/n."
    )


def label_issues(issues: pd.DataFrame) -> str:
    """The audit's summary, which holds none of the user's text, with its counts in bold."""
    return re.sub(r"(?<=About )[\d,]+|(?<=and )[\d,]+", r"**\g<0>**", issues.attrs["summary"])
