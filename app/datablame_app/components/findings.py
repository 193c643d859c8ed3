"""The sentence at the top of each page, as Markdown with the user's text escaped."""

import numpy as np
import pandas as pd

import datablame
from datablame import _service as service
from datablame_app.components.text import cell, count, literal, strong


def model(opened: service.Opened, metrics: pd.DataFrame) -> str:
    data = opened.data
    whose = "Your" if opened.inputs.model.model is not None else "The default"
    rows = count(len(data.targets), "test row" if data.has_test else "training row")
    if data.task == "classification":
        own, baseline = metrics.loc["accuracy"]
        result = (
            f"gets {strong(data.label)} right on **{own:.1%}** of {rows}; always giving the commonest class gets "
            f"{baseline:.1%}"
        )
    else:
        own, baseline = metrics.loc["RMSE"]
        result = (
            f"misses {strong(data.label)} by **{cell(own)}** (RMSE) on {rows}; always giving the mean misses by "
            f"{cell(baseline)}"
        )
    return f"{whose} {literal(opened.model_name)} {result}."


def explanation(opened: service.Opened, place: int, helpful: pd.DataFrame, harmful: pd.DataFrame) -> str:
    made = opened.prediction(place)
    opening = f"{'Test' if opened.data.has_test else 'Training'} row {strong(opened.target_id(place))}"
    sure = (
        f" ({min(made['confidence'], 0.99):.0%}{'+' * bool(made['confidence'] > 0.995)} sure)"
        if "confidence" in made
        else ""
    )
    if opened.data.task == "classification" and made["label"] == made["predicted"]:
        opening += f" is rightly predicted as {strong(made['label'])}{sure}"
    else:
        opening += f" is {strong(made['label'])}, and the model predicts {strong(made['predicted'])}{sure}"
    parts = [
        f"row {strong(table.index[0])} {verb} most"
        for table, verb in ((helpful, "helps"), (harmful, "hurts"))
        if len(table)
    ]
    return (
        f"{opening}; training {' and '.join(parts)}." if parts else f"{opening}; no single training row changes that."
    )


def memorization(scores: "datablame.SelfInfluence") -> str:
    values = np.nan_to_num(scores.values)
    positive, top = np.sort(np.maximum(values, 0))[::-1], int(values.argmax())
    if not positive.any():
        return "No training row does anything for its own prediction."
    half = int(np.searchsorted(np.cumsum(positive), positive.sum() / 2)) + 1
    return (
        f"**{count(half, 'row')}** of {len(values):,} hold{'s' * (half == 1)} half of all self-influence, "
        "and the model "
        f"leans most on having seen row {strong(scores.train_ids[top])}."
    )


def predictability(scores: "datablame.SelfInfluence") -> str:
    return (
        "Models that never saw it do worst on row "
        f"{strong(scores.train_ids[np.nan_to_num(scores.values, nan=np.inf).argmin()])}."
    )


def cooks(table: pd.DataFrame) -> str:
    distance = table["cooks_distance"]
    above = int((distance > table.attrs["threshold"]).sum())
    return (
        f"Row {strong(distance.idxmax())} moves the model most, with a distance of "
        f"{literal(cell(distance.max()))}, and "
        f"**{count(above, 'row')}** of {len(table):,} {'is' if above == 1 else 'are'} above the usual threshold of 4/n."
    )


def labels(issues: pd.DataFrame) -> str:
    wrong, flagged = issues.attrs["estimated_wrong"], int(issues["flagged"].sum())
    if not wrong and not flagged:
        return f"None of the {len(issues):,} labels looks wrong."
    return (
        f"About **{wrong:,}** of {len(issues):,} labels ({wrong / len(issues):.1%}) look wrong, and **{flagged:,}** "
        f"{'is' if flagged == 1 else 'are'} flagged for review."
    )
