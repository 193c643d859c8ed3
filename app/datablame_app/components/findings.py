"""The sentence at the top of each page, as Markdown with the user's text escaped."""

import re

import numpy as np
import pandas as pd

import datablame
from datablame import _service as service
from datablame_app.charts.points import Array
from datablame_app.components.text import cell, count, literal, strong


def model(opened: service.Opened, metrics: pd.DataFrame) -> str:
    data = opened.data
    whose = "The" if opened.definition.model.is_fitted_here else "Your"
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


def explanation(
    opened: service.Opened, position: int, helpful: pd.DataFrame, harmful: pd.DataFrame, measure: str
) -> str:
    made, is_number = opened.prediction(position), opened.data.task == "regression"
    verbs = (
        ("helps", "hurts")
        if measure == "loss"
        else ("raises it", "lowers it")
        if is_number
        else ("supports that", "opposes it")
    )
    opening = f"{'Test' if opened.data.has_test else 'Training'} row {strong(opened.target_id(position))}"
    sure = (
        f" ({min(made['confidence'], 0.99):.0%}{'+' * bool(made['confidence'] > 0.995)} sure)"
        if "confidence" in made
        else ""
    )
    if opened.data.task == "classification" and made["label"] == made["predicted"]:
        opening += f" is rightly predicted as {strong(made['label'])}{sure}"
    else:
        opening += f" is {strong(made['label'])}, and the model predicts {strong(made['predicted'])}{sure}"
    return opening + _leaders(helpful, harmful, verbs)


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
    """The audit's summary, which holds none of the user's text, with its counts in bold."""
    return re.sub(r"(?<=About )[\d,]+|(?<=and )[\d,]+", r"**\g<0>**", issues.attrs["summary"])


def of_slices(opened: service.Opened, slices: list[Array], helpful: pd.DataFrame, harmful: pd.DataFrame) -> str:
    losses = [
        np.average(opened.predicted["loss"].to_numpy()[one], weights=opened.data.targets.weights[one] + 1e-300)
        for one in slices
    ]
    opening = f"These {count(len(slices[0]), 'row')} have a mean {opened.loss_name} of **{cell(losses[0])}**"
    if len(slices) == 1:
        return opening + _leaders(helpful, harmful, ("helps", "hurts"))
    return f"{opening}, against **{cell(losses[1])}** for the other slice" + _leaders(
        helpful, harmful, ("narrows the gap", "widens it")
    )


def groups(table: pd.DataFrame, loss_name: str) -> str:
    first = table.iloc[0]
    is_real = not np.isnan(first["retrained"])
    effect = service.best_effects(table).iloc[0]
    if effect >= 0:
        return f"No value of {strong(table.index.name)} hurts: without any of them, the loss would be higher."
    return (
        f"The rows where {strong(table.index.name)} is {strong(table.index[0])} hurt most: without those "
        f"{int(first['rows']):,}, the {loss_name} {'falls' if is_real else 'should fall'} by "
        f"**{literal(cell(-effect))}**."
    )


def outcome(opened: service.Opened, position: int, table: pd.DataFrame) -> str:
    """What a change does to the target, from `Study.what_if`."""
    row = table.iloc[[position]].to_dict("records")[0]
    opening = f"The loss on row {strong(opened.target_id(position))} goes from {strong(row['before'])} to"
    if "retrained" not in row:
        return f"{opening} about {strong(row['estimated'])}, by the estimate."
    opening += f" {strong(row['retrained'])} after real retraining (estimated: {literal(cell(row['estimated']))})"
    before, after = row["predicted_before"], row["predicted_after"]
    if before == after:
        return f"{opening}, and it is still predicted as {strong(after)}."
    verb = (
        "moves"
        if opened.data.task == "regression"
        else {after: "is **mended**", before: "is **broken**"}.get(row["label"], "changes")
    )
    return f"{opening}. Its prediction {verb}: {strong(after)} in place of {strong(before)}."


def _leaders(helpful: pd.DataFrame, harmful: pd.DataFrame, verbs: tuple[str, str]) -> str:
    parts = [
        f"row {strong(table.index[0])} {verb} most"
        for table, verb in zip((helpful, harmful), verbs, strict=True)
        if len(table)
    ]
    return f"; training {' and '.join(parts)}." if parts else "; no single training row changes that."
