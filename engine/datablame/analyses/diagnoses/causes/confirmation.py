"""From candidates to causes: the selection targets choose among them, and the judge has the last word."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import optimize, special

from datablame.analyses.changes import intervals, judge, linear_estimate, refits
from datablame.analyses.changes.change import NO_CHANGE, Change
from datablame.analyses.changes.gain import Gain, confirms, least_gain
from datablame.analyses.changes.judge import Fold
from datablame.analyses.diagnoses.rules import search
from datablame.analyses.diagnoses.rules.candidates import Candidate, Halves
from datablame.context import measures
from datablame.context.study_context import StudyContext
from datablame.data.predictions import Predictions
from datablame.data.rows import Rows
from datablame.errors import ModelError, OptionError
from datablame.metrics.protocol import Metric, sign
from datablame.metrics.slices import Sliced, only
from datablame.models.capabilities import LINEAR_HEAD
from datablame.numerics.arrays import Array
from datablame.progress import in_stages

_MOST_TRIED = 10
"""Each costs a refit or two. `benchmarks.causes` would show a change in this and in the numbers below."""
_SELECTION_LEVEL = 0.6
"""A gain must be about a standard error to make a finalist, since each one widens the others' intervals."""
_NEARLY_AS_GOOD = 0.5
"""Of rules for the same rows, the one with the best evidence wins if it gains this share of the most."""
_LABEL_HANDICAP = 0.5
"""A rule that names the label always seems to gain, so only this share of its gain counts."""
_WORTH_A_REFIT = 0.5
"""The share of the least gain that a Newton step must promise. It seldom falls short of a small gain by half."""
_FEW_ROWS = 5
"""Harm that so few rows carry is theirs, and not their group's."""
_LEAST_REMAINDER = 0.25
"""The share of a cause's gain that must be left once its few worst rows, and the causes before it, are gone."""


@dataclass(frozen=True, eq=False)
class GroupTrial:
    """How a group of training rows is undone, and what measures the outcome."""

    context: StudyContext
    halves: Halves
    metric: Sliced
    undo: Callable[[Array], Change]
    """From a mask of the training rows to the change that undoes them."""
    harm: Callable[[], Array]
    """Each training row's harm to the selection targets."""
    search_again: Callable[[], list[Candidate]] = list
    """The candidates that the evaluation targets would have given."""
    retrain: bool = True
    baseline: Change | None = None
    """The data with nothing undone, if that is not the study's own."""

    @property
    def nothing(self) -> Array:
        return np.zeros(len(self.context.raw_rows.train), bool)

    def estimate(self, rows: Array, metric: Sliced, given: Array) -> float:
        """The gain from undoing these rows as well as the rows `given`, without retraining."""
        before, after = (
            linear_estimate.metric_change(self.context, self.undo(x), metric) for x in (given, given | rows)
        )
        return sign(metric) * (after - before)

    def retrained(self, rows: Array, metric: Sliced, given: Array) -> intervals.MetricChange:
        """The same by one refit. It serves to choose, and is no verdict."""
        before, after = (refits.refitted(self.context, self.undo(mask), seeds=1) for mask in (given, given | rows))
        return intervals.compare(metric, self.context.model_inputs.targets, before, after, _SELECTION_LEVEL)

    def promise(self, rows: Array, given: Array, positions: Array | None = None) -> float:
        """What undoing these rows adds, in units of the least gain that counts. −∞ if that cannot be fitted.

        The fit must improve too, since a moved threshold lifts some metrics and mends nothing.
        """
        context, positions = self.context, self.halves.selection if positions is None else positions

        def gain(metric: Metric) -> float:
            sliced = Sliced(metric, positions)
            if not measures.has_value(context, sliced):
                return np.inf
            least = least_gain(measures.scale_of(context, metric), measures.value(context, sliced))
            if not self.retrain:
                return self.estimate(rows, sliced, given) / least
            outcome = self.retrained(rows, sliced, given)
            return outcome.gain / least if outcome.low > 0 else min(outcome.gain / least, 1)

        try:
            if not self.undo(rows | given).corrections(context.model_inputs).can_train(context.model_inputs):
                return -np.inf
            return float(np.nanmin([gain(metric) for metric in {measures.fit_metric(context), self.metric.metric}]))
        except (OptionError, ModelError):  # Too few rows or classes are left.
            return -np.inf


@dataclass(frozen=True, eq=False)
class Cause:
    """A candidate that the selection targets chose."""

    candidate: Candidate
    estimated_gain: float
    judges: Array
    """Positions of the targets that the figures are for."""
    gain: Gain | None = None
    """From undoing its rows. None if the model was not retrained."""
    rows: Sequence[Hashable] = ()
    """Their ids."""
    doubted: Sequence[int] = ()
    """Positions of the targets that were left out, since they meet the rule of a faulty source or are flagged."""

    @property
    def rule(self) -> str:
        return self.candidate.rule

    @property
    def summary(self) -> str:
        candidate, gain = self.candidate, self.gain
        subject = f"The {len(self.rows):,} {candidate.phrase or f'rows with {self.rule}'}"
        if gain is None:
            return f"{subject} are suspect. {candidate.evidence} This was not checked by retraining."
        if self.is_confirmed:
            return f"{subject} {gain.harm}. Confirmed by retraining."
        return f"{subject} are suspect. {candidate.evidence} Retraining without them: {gain.outcome}."

    @property
    def is_confirmed(self) -> bool:
        return confirms(self.gain, however_slight=self.is_plain)

    @property
    def is_plain(self) -> bool:
        """Whether its rows are plainly unlike test rows that do not share the fault. Any clear gain then will do."""
        return self.candidate.is_anomaly and self.candidate.doubted is None


def finalists(trial: GroupTrial, candidates: list[Candidate], count: int) -> list[Cause]:
    """The confirmed causes by their gain, and then the suspects by their evidence."""
    candidates = [one for one in candidates if one.is_anomaly or _has_control(trial, one.rows)]
    chosen = _choose(trial, _promising(trial, shortlist(candidates)), count)
    if not trial.retrain:
        suspects = [_estimated(trial, one, trial.halves.evaluation) for one in chosen]
        suspects = [one for one in suspects if one.candidate.is_anomaly or one.estimated_gain > 0]
        return sorted(suspects, key=lambda one: not one.candidate.is_anomaly)
    listed: list[Cause] = []
    confirmed_rows = trial.nothing
    for cause in in_stages(lambda one: _judged(trial, one, chosen), chosen, "Confirming by retraining"):
        if cause.is_confirmed and not _is_its_own_fault(trial, cause, confirmed_rows):
            continue
        if cause.is_confirmed:
            confirmed_rows = confirmed_rows | cause.candidate.rows
        if cause.is_confirmed or _is_suspect(trial, cause):
            listed.append(cause)
    return sorted(listed, key=_order)


def _has_control(trial: GroupTrial, rows: Array) -> bool:
    """Whether most of these rows can be matched by others of their class. If not, their control is mostly themselves.

    To beat it then says only which few rows of the class were left, and an underfitted model can gain from so few.
    """
    data = trial.context.model_inputs
    if trial.baseline is not None or not len(data.classes):
        return True
    inside, outside = (np.bincount(data.train.labels[side], minlength=len(data.classes)) for side in (rows, ~rows))
    return bool(2 * np.minimum(inside, outside).sum() >= rows.sum())


def shortlist(candidates: list[Candidate]) -> list[Candidate]:
    """Of rules with nearly the same rows, the one with the best evidence."""
    kept: list[Candidate] = []
    for candidate in sorted(candidates, key=lambda one: (not one.is_anomaly, -one.merit, one.length)):
        if not any(search.are_alike(candidate.rows, other.rows, jaccard=0.8) for other in kept):
            kept.append(candidate)
    return kept[:_MOST_TRIED]


def _promising(trial: GroupTrial, candidates: list[Candidate]) -> list[Candidate]:
    """For a linear model a Newton step is nearly a refit, and spares those of rules that would plainly not help.

    It keeps the scaling of the features, which a wrong unit spoils, so it does not rule out an anomaly.
    """
    if not trial.retrain or not trial.context.model.has(LINEAR_HEAD) or trial.baseline is not None:
        return candidates
    rough = replace(trial, retrain=False)
    return [one for one in candidates if one.is_anomaly or rough.promise(one.rows, trial.nothing) > _WORTH_A_REFIT]


def _choose(trial: GroupTrial, candidates: list[Candidate], count: int) -> list[Candidate]:
    """Each further rule must add to those before it, since many groups make up for a fault that lies elsewhere."""
    undone = trial.nothing

    def gain_alone(candidate: Candidate) -> float:
        return trial.promise(candidate.rows, undone) * (_LABEL_HANDICAP if candidate.names_label else 1)

    gains = dict(zip(candidates, in_stages(gain_alone, candidates, "Trying each rule"), strict=True))
    left = [one for one in candidates if gains[one] > 1 or (one.is_anomaly and gains[one] > -np.inf)]
    chosen: list[Candidate] = []
    while left and len(chosen) < count:
        best = max(left, key=gains.__getitem__)
        enough = min(gains[best], _NEARLY_AS_GOOD * gains[best])
        rivals = [one for one in left if one.is_anomaly or gains[one] >= enough]
        rivals = [one for one in rivals if search.overlap(one.rows, best.rows)]
        best = max(rivals, key=lambda one: (one.is_anomaly, one.merit))
        if not chosen or best.is_anomaly or trial.promise(best.rows, undone) > 1:
            chosen.append(best)
            undone = undone | best.rows
            left = [one for one in left if not search.overlap(one.rows, best.rows)]
        else:
            left.remove(best)
    return chosen


def _estimated(trial: GroupTrial, candidate: Candidate, judges: Array) -> Cause:
    estimate = trial.estimate(candidate.rows, Sliced(trial.metric.metric, judges), trial.nothing)
    return Cause(candidate, estimate, judges)


def _judged(trial: GroupTrial, candidate: Candidate, chosen: list[Candidate]) -> Cause:
    """Every target judges a rule that would have been chosen without it. An anomaly is chosen whatever it gains."""
    context, halves, rows = trial.context, trial.halves, candidate.rows
    is_chosen_again = candidate.is_anomaly or (
        trial.promise(rows, trial.nothing, halves.evaluation) > 1
        and (not candidate.needs_targets or any(search.are_alike(rows, other.rows) for other in trial.search_again()))
    )
    trusted = np.union1d(halves.selection, halves.evaluation)
    if candidate.doubted is not None:
        trusted = trusted[~candidate.doubted[trusted]]
    judges = trusted if is_chosen_again else np.intersect1d(trusted, halves.evaluation)
    doubted = np.setdiff1d(trial.metric.positions, trusted).tolist() if context.targets_share_faults else []
    tries = sum(one.is_anomaly or not candidate.is_anomaly for one in chosen)
    folds = [Fold(trial.undo(rows), judges, doubted=doubted)]
    if trial.baseline is None:
        gain = judge.propose(context, folds[0].change, trial.metric, folds=folds, tries=tries)
    else:
        gain = judge.cross_fitted(context, folds, trial.metric, tries=tries, before=trial.baseline, has_control=False)
    return replace(_estimated(trial, candidate, judges), gain=gain, doubted=doubted)


def _is_its_own_fault(trial: GroupTrial, cause: Cause, confirmed_rows: Array) -> bool:
    """Whether the gain is the group's: not that of its few worst rows, of an earlier cause, or of a moved threshold.

    Where training and test labels differ in their level, many sound groups help by shifting every prediction. So that
    counts only for rows that are plainly odd.
    """
    if cause.candidate.doubted is not None:
        return True
    rows, fit = cause.candidate.rows, measures.fit_metric(trial.context)
    worst = np.argsort(-np.where(rows, trial.harm(), -np.inf))[: min(_FEW_ROWS, rows.sum() // 4)]
    given = confirmed_rows | np.isin(np.arange(len(rows)), worst)
    whole = Sliced(fit, np.arange(len(trial.context.raw_rows.targets)))
    assert cause.gain is not None
    try:
        remainder = trial.retrained(rows, Sliced(trial.metric.metric, cause.judges), given)
    except (OptionError, ModelError):  # Too few rows or classes are left.
        return False
    if remainder.gain <= _LEAST_REMAINDER * cause.gain.size or trial.retrained(rows, whole, trial.nothing).high <= 0:
        return False
    if cause.candidate.is_anomaly or trial.baseline is not None:
        return True
    targets = only(trial.context.model_inputs.targets, cause.judges)
    runs = [refits.refitted(trial.context, change, seeds=1).first for change in (NO_CHANGE, trial.undo(rows))]
    whole_gain = targets.shares @ (runs[0].losses - runs[1].losses)
    from_level = _loss_of_level(targets, runs[0]) - _loss_of_level(targets, runs[1])
    return bool(whole_gain - from_level >= _LEAST_REMAINDER * whole_gain)


def _loss_of_level(targets: Rows, run: Predictions) -> float:
    """The part of the loss that one shift of all the predictions would remove.

    For classes the shift is searched for: for a confident model, a Newton step can promise more than the loss.
    """
    if not len(targets.target_type.classes):
        return float(targets.shares @ (targets.labels - run.values)) ** 2
    if (chances := run.probabilities) is None:
        return 0.0
    logits = np.log(np.maximum(chances, np.finfo(chances.dtype).tiny)).astype(float)
    observed = np.bincount(targets.labels, targets.shares, chances.shape[1])

    def added_loss(shift: Array) -> tuple[float, Array]:
        value = targets.shares @ special.logsumexp(logits + shift, axis=1) - observed @ shift
        return value, targets.shares @ special.softmax(logits + shift, axis=1) - observed

    return -float(optimize.minimize(added_loss, np.zeros(len(observed)), jac=True, method="L-BFGS-B").fun)


def _is_suspect(trial: GroupTrial, cause: Cause) -> bool:
    """Whether its rows are plainly odd, or the judges gain too, though not clearly.

    A source that helps to predict the other sources is not at odds with them. But trees set a second unit apart, and
    still learn from the other columns of its rows.
    """
    gain = cause.gain
    assert gain is not None
    if cause.candidate.is_anomaly:
        is_set_apart = cause.candidate.has_other_unit and not trial.context.model.has(LINEAR_HEAD)
        return cause.is_plain or is_set_apart or gain.verdict != "worse"
    is_unclear = gain.verdict == "no clear change" and gain.size > (gain.high - gain.low) / 4
    return is_unclear and not cause.candidate.names_label


def _order(cause: Cause) -> tuple[int, float]:
    if cause.is_confirmed and cause.gain is not None:
        return 0, -cause.gain.size
    return 1 if cause.candidate.is_anomaly else 2, -cause.candidate.merit
