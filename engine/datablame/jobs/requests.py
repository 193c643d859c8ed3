"""The questions that a page can ask. Each is a plain value, whose `run` calls one analysis.

Most take one line: `request_for(analysis)`. An answer can be any object that pickles.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

import pandas as pd

from datablame.analyses.changes import change, judge
from datablame.analyses.changes.change import ColumnNames, MissingCodes, NewLabels
from datablame.analyses.changes.what_if import Outcome, what_if
from datablame.analyses.checks import comparison
from datablame.analyses.checks.comparison import Comparison
from datablame.analyses.checks.datamodeling_score import Verification
from datablame.analyses.checks.fewest_to_flip import fewest_to_flip
from datablame.analyses.checks.verify import verify
from datablame.analyses.columns.histogram import histogram
from datablame.analyses.diagnoses.causes.causes import causes
from datablame.analyses.diagnoses.causes.groups import Groups, group_influence
from datablame.analyses.diagnoses.finding import Finding
from datablame.analyses.diagnoses.labels import label_issues
from datablame.analyses.diagnoses.leaks import duplicates
from datablame.analyses.diagnoses.registry import DIAGNOSES
from datablame.analyses.diagnoses.slices import weak_slices
from datablame.analyses.influence import ranking, texts
from datablame.analyses.influence.cooks_distance import cooks_distance
from datablame.analyses.influence.expected_influence import expected_influence
from datablame.analyses.influence.parameter_change import parameter_change
from datablame.analyses.influence.row_map import row_map
from datablame.analyses.influence.similar_rows import similar_rows
from datablame.analyses.overview import findings
from datablame.analyses.overview.column_table import column_table
from datablame.analyses.overview.repair import plan
from datablame.analyses.performance.performance_tables import Metrics, measured, predictions_table
from datablame.analyses.versions.diff import Diff, diff
from datablame.context import kept_studies, measures
from datablame.context.row_ids import By, Ids
from datablame.context.study_context import StudyContext
from datablame.errors import StorageError
from datablame.estimators import gradient_index
from datablame.estimators.registry import ESTIMATORS
from datablame.models.capabilities import LAST_LAYER, TRAINING
from datablame.results import Influence, SelfInfluence
from datablame.store.decisions import Decision

Result = TypeVar("Result", covariant=True)
Arguments = ParamSpec("Arguments")


class Request(ABC, Generic[Result]):
    """A subclass is a frozen dataclass whose fields are named as the matching `Study` method names its arguments."""

    @abstractmethod
    def run(self, context: StudyContext) -> Result:
        """The answer. Each long step announces itself through `progress`, which sends the request to a worker."""

    @property
    def title(self) -> str | None:
        """What to call the job in a list, where the stages of its work would not tell it from another."""
        return None

    def seconds(self, context: StudyContext) -> float:
        """The rough cost with an empty cache, for work that the user should be asked about first."""
        return 0.0

    @property
    def is_anytime(self) -> bool:
        """Whether a rough answer can be had while the work goes on."""
        return False

    def shared_work(self) -> "Request[Result]":
        """The request without the arguments that make no difference to its slow steps. It identifies the job."""
        return self

    def without_targets(self) -> "Request[Result]":
        """What `seconds` mostly pays for. Once that is cached, other targets cost far less."""
        return self

    def changing_inputs(self, context: StudyContext) -> object:
        """Whatever the answer depends on that can change while a study is open."""
        return None


@dataclass(frozen=True)
class _Call(Request[Result]):
    analysis: Callable[..., Result]
    values: tuple[Any, ...]
    keywords: dict[str, Any]
    name: str | None

    def run(self, context: StudyContext) -> Result:
        return self.analysis(context, *self.values, **self.keywords)

    @property
    def title(self) -> str | None:
        return self.name


def request_for(
    analysis: Callable[Concatenate[StudyContext, Arguments], Result], title: str | None = None
) -> Callable[Arguments, Request[Result]]:
    """A kind of request, which takes the analysis's own arguments less the context."""
    return lambda *values, **keywords: _Call(analysis, values, keywords, title)


@dataclass(frozen=True)
class Reviewed(Request[Result]):
    """Another request, to the study as a review has left it."""

    request: Request[Result]
    decisions: tuple[Decision, ...] = ()
    skipped: tuple[int, ...] = ()

    def run(self, context: StudyContext) -> Result:
        return self.request.run(context.reviewed(self.decisions, self.skipped))

    @property
    def title(self) -> str | None:
        return self.request.title

    def seconds(self, context: StudyContext) -> float:
        return self.request.seconds(context)

    def shared_work(self) -> Request[Result]:
        return self.request.shared_work()

    def without_targets(self) -> Request[Result]:
        return self.request.without_targets()

    def changing_inputs(self, context: StudyContext) -> object:
        return self.request.changing_inputs(context)


def _first_metrics(context: StudyContext) -> Metrics:
    """The metrics, once the model is trained and has predicted every row."""
    context.predictions(context.model_inputs.train)
    if context.model.has(LAST_LAYER):
        # Pages state the cost of the last layer's methods, and building that layer takes a pass over the rows.
        context.model.linear_head()
    return measured(context)


def _training_curve(context: StudyContext) -> list[float]:
    return list(context.model.get(TRAINING).curve)


def _diff_with_kept(context: StudyContext, *, old: str, measure: str | None = None) -> Diff:
    """`old` is the id of a kept study of the same owner."""
    if kept_studies.owner_of(old) != context.definition.owner:
        raise StorageError(kept_studies.MISSING)
    return diff(context, kept_studies.load(old), measure=measure)


def _verify_ranking(context: StudyContext, scores: "InfluenceRequest | SelfInfluenceRequest") -> Verification:
    return verify(context, scores.run(context))


MetricsRequest = request_for(_first_metrics)
TrainingCurveRequest = request_for(_training_curve)
DiffRequest = request_for(_diff_with_kept, "Comparing the versions")
VerifyRequest = request_for(_verify_ranking)
MetricsByGroupRequest = request_for(measured)
PredictionsRequest = request_for(predictions_table)
ExpectedInfluenceRequest = request_for(expected_influence)
CooksDistanceRequest = request_for(cooks_distance)
ParameterChangeRequest = request_for(parameter_change)
ColumnsRequest = request_for(column_table, "Columns")
HistogramRequest = request_for(histogram)
MapRequest = request_for(row_map)
CausesRequest = request_for(causes, "Causes")
WeakSlicesRequest = request_for(weak_slices)
ExactDuplicatesRequest = request_for(duplicates.identical)
OverviewRequest = request_for(findings.overview)
SimilarRowsRequest = request_for(similar_rows)
RepairRequest = request_for(plan.repair, "Repair")
FewestToFlipRequest = request_for(fewest_to_flip)


@dataclass(frozen=True, kw_only=True)
class InfluenceRequest(Request[Influence]):
    method: str | None = None
    targets: Ids = None
    joint: bool = False
    against: Ids = None
    measure: str = "loss"
    options: Mapping[str, Any] = field(default_factory=dict)

    def run(self, context: StudyContext) -> Influence:
        return ranking.influence(context, **vars(self))

    @property
    def title(self) -> str | None:
        return ESTIMATORS[self.method].title if self.method in ESTIMATORS else None

    def seconds(self, context: StudyContext) -> float:
        if self.measure not in ("loss", "prediction"):
            metric = measures.sliced_metric(context, self.measure, targets=self.targets, against=self.against)
            return ranking.seconds(context, self.method, self.options, metric)
        is_for_all = self.targets is None and not self.joint
        return ranking.seconds(context, self.method, self.options, len(context.raw_rows.targets) if is_for_all else 1)

    @property
    def is_anytime(self) -> bool:
        return _is_anytime(self.method)

    def without_targets(self) -> "InfluenceRequest":
        return InfluenceRequest(method=self.method, options=self.options)

    def shared_work(self) -> "InfluenceRequest":
        """Retrained models serve every target, so choosing another target keeps the job."""
        if self.measure not in ("loss", "prediction"):  # A metric is measured on its own refits.
            return self
        if self.is_anytime or self.method == "loo":
            return replace(self, targets=None, joint=False)
        return self


@dataclass(frozen=True, kw_only=True)
class SelfInfluenceRequest(Request[SelfInfluence]):
    method: str | None = None
    options: Mapping[str, Any] = field(default_factory=dict)

    def run(self, context: StudyContext) -> SelfInfluence:
        return ranking.self_influence(context, self.method, options=self.options)

    @property
    def title(self) -> str | None:
        return f"Self-influence by {ESTIMATORS[self.method].title}" if self.method in ESTIMATORS else None

    def seconds(self, context: StudyContext) -> float:
        return ranking.seconds(context, self.method, self.options, len(context.raw_rows.train))

    @property
    def is_anytime(self) -> bool:
        return _is_anytime(self.method)


@dataclass(frozen=True)
class LabelIssuesRequest(Request[label_issues.LabelIssues]):
    measure: str = "loss"

    def run(self, context: StudyContext) -> label_issues.LabelIssues:
        return label_issues.issues(context, self.measure)

    def shared_work(self) -> "LabelIssuesRequest":
        return LabelIssuesRequest()


@dataclass(frozen=True)
class NearDuplicatesRequest(Request[duplicates.Duplicates]):
    measure: str = "loss"

    def run(self, context: StudyContext) -> duplicates.Duplicates:
        return duplicates.near(context, self.measure)

    def shared_work(self) -> "NearDuplicatesRequest":
        return NearDuplicatesRequest()


@dataclass(frozen=True, kw_only=True)
class WhatIfRequest(Request[Outcome]):
    drop: Ids = None
    relabel: NewLabels = None
    drop_columns: ColumnNames = None
    missing: MissingCodes = None
    retrain: bool = True
    measure: str = "loss"
    targets: Ids = None
    against: Ids = None

    def run(self, context: StudyContext) -> Outcome:
        changed = change.from_arguments(context, self.drop, self.relabel, self.drop_columns, self.missing)
        return what_if(
            context, changed, retrain=self.retrain, measure=self.measure, targets=self.targets, against=self.against
        )

    def changing_inputs(self, context: StudyContext) -> object:
        return judge.state(context)


@dataclass(frozen=True, kw_only=True)
class GroupInfluenceRequest(Request[Groups]):
    by: By
    targets: Ids = None
    against: Ids = None
    measure: str = "loss"
    retrain: bool = True

    def run(self, context: StudyContext) -> Groups:
        """The estimates alone do not wait for the label audit."""
        return group_influence(context, **vars(self), audit=self.retrain)

    def changing_inputs(self, context: StudyContext) -> object:
        return judge.state(context)


@dataclass(frozen=True, kw_only=True)
class FindingRequest(Request[Finding]):
    """One card of the overview."""

    kind: str
    measure: str | None = None

    def run(self, context: StudyContext) -> Finding:
        return findings.find(context, self.kind, self.measure)

    @property
    def title(self) -> str:
        return DIAGNOSES[self.kind].title


@dataclass(frozen=True)
class CompareRequest(Request[Comparison]):
    methods: Sequence[str]
    verify: bool = True
    measure: str = "loss"

    def run(self, context: StudyContext) -> Comparison:
        return comparison.compare(context, self.methods, measure=self.measure, k=10, verify=self.verify)

    @property
    def title(self) -> str:
        return "Comparing estimators"

    def seconds(self, context: StudyContext) -> float:
        metric = comparison.metric_to_compare(context, self.measure)
        return sum(comparison.seconds(context, method, metric) for method in self.methods)


@dataclass(frozen=True, kw_only=True)
class AskRequest(Request[texts.Answer]):
    prompt: str
    completion: str | None = None
    options: Mapping[str, Any] = field(default_factory=dict)

    def run(self, context: StudyContext) -> texts.Answer:
        return texts.ask(context, self.prompt, self.completion, self.options)

    def seconds(self, context: StudyContext) -> float:
        return ranking.seconds(context, gradient_index.ESTIMATOR.name, self.options, 1)

    def without_targets(self) -> "AskRequest":
        return AskRequest(prompt="", options=self.options)


@dataclass(frozen=True, kw_only=True)
class TokenScoresRequest(Request[pd.DataFrame]):
    target: Hashable | AskRequest
    row: Hashable
    options: Mapping[str, Any] = field(default_factory=dict)

    def run(self, context: StudyContext) -> pd.DataFrame:
        if isinstance(self.target, AskRequest):
            return self.target.run(context).token_scores(self.row)
        return texts.token_scores(context, self.target, self.row, self.options)


def _is_anytime(method: str | None) -> bool:
    return method in ESTIMATORS and ESTIMATORS[method].anytime
