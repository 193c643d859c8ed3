"""From refits to a verdict: every metric's interval, and the control that a clear gain has to beat."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, replace

import numpy as np
import pandas as pd

from datablame.analyses.changes import intervals
from datablame.analyses.changes.change import Change, Drop, Relabel
from datablame.analyses.changes.gain import Gain
from datablame.analyses.changes.refits import Runs
from datablame.context import measures
from datablame.context.study_context import StudyContext
from datablame.data.rows import Rows
from datablame.metrics import registry
from datablame.metrics.losses import ModelLoss
from datablame.metrics.slices import Sliced, only
from datablame.numerics.arrays import Array
from datablame.remarks import Remark
from datablame.wording import figure

_CONTROLS = 3
"""Each costs a refit in every fold, and only their mean is used."""
_CONTROL_LEVEL = 0.9
"""Of a two-sided interval, so that a change that is no better than random passes at most one time in 20."""
_ABOUT_AS_MUCH = 0.75
"""Random rows gain up to two thirds as much as a guilty group of shifted numbers, and more than an innocent one."""
_NUMBER_STRATA = 10
"""Numbers count as the same label within a tenth of the rows."""


def measured(
    context: StudyContext, metric: Sliced, judges: Array, old: Runs, new: Runs, *, level: float, optimistic: bool
) -> Gain:
    """The other metrics are of the same slice, or of all the judges if `metric` is a gap."""
    rows = only(context.model_inputs.targets, judges)
    positions = metric.positions if metric.against is None else np.arange(len(rows))
    listed = {metric.title: metric}
    for other in (ModelLoss(context.model.loss_name), *registry.applicable(only(rows, positions), old.first)):
        listed.setdefault(other.title, Sliced(other, positions))
    changes = {title: intervals.compare(one, rows, old, new, level) for title, one in listed.items()}
    table = pd.DataFrame.from_dict({title: asdict(change) for title, change in changes.items()}, "index")
    has_direction = [one.greater_is_better is not None or one.against is not None for one in listed.values()]
    table["worse"] = (table["high"] < 0) & np.array(has_direction)

    main, accuracy = changes[metric.title], changes.get("accuracy")
    prices = [
        f"{title} from {figure(changes[title].before)} to {figure(changes[title].after)}"
        for title in table.index[1:][table["worse"][1:]]
    ]
    if main.low <= 0 <= main.high:
        verdict = "no clear change"
    elif not has_direction[0]:
        verdict = "changed"
    elif main.high < 0:
        verdict, prices = "worse", []
    else:
        verdict = "optimistic" if optimistic else "mixed" if prices else "better"
    return Gain(
        loss=metric.title,
        before=main.before,
        after=main.after,
        low=main.low,
        high=main.high,
        rows=len(np.intersect1d(judges, metric.all_positions)),
        optimistic=optimistic,
        verdict=verdict,
        scale=measures.scale_of(context, metric),
        accuracy_before=None if accuracy is None else accuracy.before,
        accuracy_after=None if accuracy is None else accuracy.after,
        metrics=table.rename_axis("metric"),
        remarks=(Remark.warning("metric", f"These got worse: {'; '.join(prices)}."),) if prices else (),
    )


def against_controls(gain: Gain, metric: Sliced, judges: Rows, new: Runs, controls: Iterable[Runs]) -> Gain:
    """`controls` are the refits with the change's `random_twins`."""
    leads = [intervals.compare(metric, judges, runs, new, _CONTROL_LEVEL) for runs in controls]
    control = gain.size - float(np.mean([lead.gain for lead in leads]))
    gain = replace(gain, control=control)
    if control < _ABOUT_AS_MUCH * gain.size and np.mean([lead.low for lead in leads]) > 0:
        return gain
    movement = gain.scale.movement(gain.before, gain.before + (gain.after - gain.before) * control / gain.size)
    remark = Remark.warning(
        "judge",
        f"With the same change to random rows with the same labels, the {gain.scale.title} {movement}, so this may "
        "only shift the balance of the labels.",
    )
    return replace(gain, verdict="no better than random", remarks=(remark, *gain.remarks))


def random_twins(context: StudyContext, change: Change, before: Change) -> Iterator[Change]:
    """What the change does beyond `before`, done to other training rows that have the same labels."""
    data, random = context.model_inputs, np.random.default_rng(context.seed)
    old, new = before.corrections(data), change.corrections(data)
    rows = data.train_positions[old.kept[data.train_positions]]
    strata = old.labels[rows]
    if not len(data.classes):
        # A number beyond all that are left alone, such as -999, has no like: its twin could only be itself.
        others = strata[new.kept[rows] & (new.labels[rows] == strata)]
        rows = rows[(others.min() <= strata) & (strata <= others.max())] if len(others) else rows
        strata = np.ceil(pd.Series(old.labels[rows]).rank(pct=True).to_numpy() * _NUMBER_STRATA)
    is_touched = (new.labels[rows] != old.labels[rows]) | ~new.kept[rows]
    order = np.lexsort((~is_touched, strata))  # The changed rows lead each stratum, and come last among their twins.
    rows, strata, is_touched = rows[order], strata[order], is_touched[order]
    is_relabelled = new.labels[rows] != old.labels[rows]
    for _ in range(_CONTROLS):
        twins = rows[np.lexsort((random.random(len(rows)), is_touched, strata))]
        relabelled = Relabel(twins[is_relabelled], new.labels[rows[is_relabelled]])
        yield before + relabelled + Drop(twins[~new.kept[rows]])
