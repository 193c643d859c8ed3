"""The public entry: a model with its data, and the questions that can be asked of them."""

import os
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from datablame import results
from datablame.analyses.causes.causes import causes
from datablame.analyses.causes.diff import Diff, diff
from datablame.analyses.causes.versions import with_training_data
from datablame.analyses.causes.weak_slices import weak_slices
from datablame.analyses.changes import change, export
from datablame.analyses.changes.change import Drop, Relabel
from datablame.analyses.changes.corrected_study import corrected_definition
from datablame.analyses.changes.group_influence import By, group_influence
from datablame.analyses.changes.what_if import what_if
from datablame.analyses.checks.comparison import Comparison, compare
from datablame.analyses.checks.datamodeling_score import Verification
from datablame.analyses.checks.fewest_to_flip import fewest_to_flip
from datablame.analyses.checks.flip_search import Flip
from datablame.analyses.checks.verify import verify
from datablame.analyses.influence import likeness, ranking, texts
from datablame.analyses.influence.cooks_distance import cooks_distance
from datablame.analyses.influence.expected_influence import expected_influence
from datablame.analyses.influence.parameter_change import parameter_change
from datablame.analyses.influence.row_map import row_map
from datablame.analyses.labels import label_issues, near_duplicates
from datablame.analyses.overview import report
from datablame.analyses.overview.findings import overview
from datablame.analyses.performance.performance_tables import metrics_by_group, metrics_table, predictions_table
from datablame.context import dashboard_launch, definition, study_file
from datablame.context.arguments import as_path, check_instances, check_kinds, check_paths
from datablame.context.measures import Measure
from datablame.context.row_ids import Ids
from datablame.context.study_context import StudyContext
from datablame.data.column_roles import Roles, column_names
from datablame.data.io import stored_outputs
from datablame.data.io.loading import train_and_test
from datablame.data.io.read_options import Header, Reading
from datablame.data.target_types.protocol import TaskName
from datablame.errors import OptionError, choices
from datablame.models.definition import ModelArguments, ModelSettings
from datablame.models.image_input import ImageInput
from datablame.models.model_loading import from_arguments
from datablame.models.recipe import Recipe
from datablame.results import Influence, SelfInfluence


class Study:
    """A model with its training and test data. docs/python.md describes every argument.

    `model` is a fitted model, a path to one, or None to have a default trained. `train` and `test` are each a
    DataFrame, a path, or (X, y). `label`, `id`, `ignore`, `weight`, `group`, `time` and `split` name columns.
    """

    def __init__(
        self,
        model: Any,
        train: Any,
        test: Any = None,
        label: Hashable | None = None,
        *,
        task: TaskName | None = None,
        id: Hashable | None = None,
        ignore: Iterable[Hashable] | None = None,
        categories: Iterable[Hashable] | None = None,
        weight: Hashable | None = None,
        group: Hashable | None = None,
        time: Hashable | None = None,
        split: Hashable | None = None,
        metric: str = "loss",
        positive: Hashable | None = None,
        probabilities: Any = None,
        embeddings: Any = None,
        display: Any = None,
        sheet: str | None = None,
        test_sheet: str | None = None,
        header: Header = "infer",
        encoding: str | None = None,
        images: Any = None,
        encoder: str | os.PathLike[str] | None = None,
        image_input: ImageInput | None = None,
        tokenizer: Any = None,
        processor: Any = None,
        parameters: str | Sequence[str] | None = None,
        preprocessor: Any = None,
        label_transform: str | None = None,
        refit: bool = False,
        default_model: str = "linear",
        recipe: Recipe | None = None,
        checkpoints: Sequence[Any] | None = None,
        learning_rates: Sequence[float] | float | None = None,
        architecture: Any = None,
        activation: str | None = None,
        hyperparameters: Mapping[str, Any] | None = None,
        device: Any = None,
        scheduler: Any = None,
        seed: int = 0,
        trust: bool = False,
        **unknown: Any,
    ) -> None:
        if unknown:
            name = next(iter(unknown))
            raise OptionError(f"Study has no option {name!r}; {choices(name, Study.__init__.__kwdefaults__ or ())}")
        check_kinds(
            images=images,
            encoder=encoder,
            label_transform=label_transform,
            default_model=default_model,
            refit=refit,
            checkpoints=checkpoints,
            architecture=architecture,
            parameters=parameters,
            hyperparameters=hyperparameters,
        )
        check_instances(model=model, preprocessor=preprocessor)
        check_paths(model=model, preprocessor=preprocessor, architecture=architecture, checkpoints=checkpoints)
        check_paths(train=train, test=test, display=display, images=images)
        check_paths(probabilities=probabilities, embeddings=embeddings)
        roles = Roles(
            label=label,
            task=task,
            id=id,
            ignore=column_names(ignore, "ignore"),
            weight=weight,
            group=group,
            time=time,
            split=split,
            categories=column_names(categories, "categories"),
        )
        reading = Reading(sheet=sheet, header=header, encoding=encoding)
        training, testing = train_and_test(
            train, test, reading=reading, test_sheet=test_sheet, display=display, images=images
        )
        if model is not None and (probabilities is not None or embeddings is not None):
            raise OptionError("probabilities and embeddings stand in for a model; give None as the model, or neither.")
        training, testing = stored_outputs.attach(training, testing, probabilities=probabilities, embeddings=embeddings)
        companions = ModelArguments(
            preprocessor=preprocessor,
            architecture=architecture,
            activation=activation,
            checkpoints=checkpoints,
            learning_rates=learning_rates,
            device=device,
            tokenizer=processor if tokenizer is None else tokenizer,
            parameters=parameters,
            hyperparameters=hyperparameters,
        )
        settings = ModelSettings(
            default_model=default_model,
            label_transform=label_transform,
            refit=bool(refit),
            recipe=recipe,
            encoder=None if encoder is None else str(encoder),
            image_input=image_input,
            stored_predictions=probabilities is not None,
        )
        user_model = from_arguments(model, companions, settings, trust=trust is True)
        defined = definition.StudyDefinition(
            user_model.readable(training),
            testing and user_model.readable(testing),
            roles=roles,
            model=user_model,
            seed=seed,
            metric=metric,
            positive=positive.item() if isinstance(positive, np.generic) else positive,
        )
        self._context = StudyContext(defined, scheduler)

    @classmethod
    def _of(cls, defined: definition.StudyDefinition, scheduler: object = None) -> "Study":
        study = cls.__new__(cls)
        study._context = StudyContext(defined, scheduler)
        return study

    @property
    def notices(self) -> list[str]:
        """What was assumed in reading the data and the model, and which columns look suspect."""
        return self._context.notices

    @property
    def warnings(self) -> list[str]:
        """Why the model may not belong to these rows. Every result repeats them."""
        return list(self._context.warnings)

    @property
    def model(self) -> Any:
        """The model that was given or, if none was, the one that was trained. Do not fit it again: copy it first."""
        return self._context.user_model.fitted

    def metrics(self, by: Hashable | None = None) -> pd.DataFrame:
        """The model's metrics on the targets, beside those of a constant answer; or for each value of a column."""
        return metrics_table(self._context) if by is None else metrics_by_group(self._context, by)

    def predictions(self, rows: str = "targets") -> pd.DataFrame:
        """Label, prediction and loss of the "targets" or of the "train" rows, by row id."""
        return predictions_table(self._context, rows)

    def influence(
        self,
        method: str | None = None,
        *,
        targets: Iterable[Hashable] | None = None,
        joint: bool = False,
        against: Iterable[Hashable] | None = None,
        measure: Measure = None,
        **options: Any,
    ) -> Influence:
        """How much each training row helps each target, or with `joint` the targets' mean loss.

        `against` names a second slice, to explain the gap between the two. Each is row ids, or columns' values as in
        {"sex": "female"}. `measure` is "loss", "prediction" or, for the targets as a whole, a metric such as "auc"
        or a scikit-learn scorer.
        """
        return ranking.influence(
            self._context, method, targets=targets, joint=joint, against=against, measure=measure, options=options
        )

    def why(self, target: Hashable, row: Hashable) -> pd.DataFrame:
        """What makes a training row and a target alike to the model: each column's or word's `share` of it.

        `attrs["summary"]` says it in a sentence.
        """
        return likeness.why(self._context, target, row)

    def token_scores(self, target: Hashable, row: Hashable, **options: Any) -> pd.DataFrame:
        """For a transformer, a training row's score for a target by the gradient index, split over its tokens."""
        return texts.token_scores(self._context, target, row, options)

    def ask(self, prompt: str, completion: str | None = None, **options: Any) -> texts.Answer:
        """The training rows behind a language model's answer to a prompt, or behind the `completion` that is given."""
        return texts.ask(self._context, prompt, completion, options)

    def expected_influence(
        self, method: str | None = None, *, targets: Ids = None, seeds: int = 10, **options: Any
    ) -> pd.DataFrame:
        """Over retrainings with other seeds: the mean `score`, its `spread`, `top_ten` and `bottom_ten`."""
        return expected_influence(self._context, method, targets=targets, seeds=seeds, options=options)

    def group_influence(
        self, rows: Ids = None, *, by: By = None, targets: Ids = None, measure: Measure = None, retrain: bool = True
    ) -> pd.DataFrame:
        """How much worse the metric gets without some `rows`, or without each group of one or more columns.

        `additive` and `newton` are estimates, and `low` and `high` bound `retrained`. `flagged` is the group's share
        of flagged labels. Many different numbers or dates are cut into tenths.
        """
        return group_influence(self._context, rows, by=by, targets=targets, measure=measure, retrain=retrain)

    def overview(self, measure: Measure = None) -> pd.DataFrame:
        """Causes, wrong labels, leaks and weak slices, the costliest first: `found`, `cost`, `summary` and `rows`."""
        return overview(self._context, measure)

    def causes(self, k: int = 5, *, targets: Ids = None, measure: Measure = None, retrain: bool = True) -> pd.DataFrame:
        """Up to `k` groups of training rows that make the model worse, best first, each named by a `rule`.

        `rows` has their ids. `estimated` and `retrained` are how much worse the `measure` gets without them, so a
        cause's are negative, and `low` and `high` bound the latter. A rule is `confirmed` if retraining shows the harm
        on targets that did not choose it. `attrs["summary"]` is the finding in a sentence.
        """
        return causes(self._context, k, targets=targets, measure=measure, retrain=retrain)

    def weak_slices(self, k: int = 5, *, measure: Measure = None) -> pd.DataFrame:
        """Up to `k` groups of targets on which the model does badly, each with its `rule`, `rows` and `size`.

        `value` is the `measure` there, between `low` and `high`, and `others` is that of the other targets. `too_few`
        says that the slice lacks `training_rows`. `causes(targets=rows)` looks for the training rows behind one.
        """
        return weak_slices(self._context, k, measure=measure)

    def diff(self, old: Any, *, k: int = 5, measure: Measure = None) -> Diff:
        """What changed since an `old` version of the training data, and which changes made the model worse.

        `old` is a study, or training data in the same form as this study's. This study's model is fitted on both.
        """
        if not isinstance(old, Study):
            check_paths(old=old)
            old = self._of(with_training_data(self._context.definition, old))
        return diff(old._context, self._context, k=k, measure=measure)

    def verify(self, scores: Any, *, targets: Ids = None, models: int | None = None) -> Verification:
        """Check a result, or an array of scores for `targets`, against real retraining."""
        return verify(self._context, scores, targets=targets, models=models)

    def compare(
        self,
        methods: Iterable[str] | None = None,
        *,
        targets: Ids = None,
        measure: Measure = None,
        k: int = 10,
        verify: bool = True,
    ) -> Comparison:
        """Several methods on the same targets: their agreement, time and accuracy, and the one to use."""
        return compare(self._context, methods, targets=targets, measure=measure, k=k, verify=verify)

    def fewest_to_flip(self, target: Hashable | None = None, *, parameter: str | None = None) -> Flip:
        """The fewest rows found whose removal flips a target's class or a parameter's sign."""
        return fewest_to_flip(self._context, target, parameter=parameter)

    def self_influence(self, method: str | None = None, **options: Any) -> SelfInfluence:
        """How much each training row helps its own prediction."""
        return ranking.self_influence(self._context, method, options=options)

    def cooks_distance(self) -> pd.DataFrame:
        """Cook's distance, leverage and studentised residual, by row id.

        For a model with no parameters, the distance is how far the row moves all the predictions.
        """
        return cooks_distance(self._context)

    def parameter_change(self, rows: Iterable[Hashable] | None = None, *, exact: bool | None = None) -> pd.DataFrame:
        """θ − θ without the row, by row id. `attrs["exact"]` says whether it was refitted or estimated."""
        return parameter_change(self._context, rows, exact)

    def map(self) -> pd.DataFrame:
        """`x` and `y` for each training row, such that similar rows lie close."""
        return row_map(self._context)

    def label_issues(self) -> pd.DataFrame:
        """By row id: `label`, `suggested`, `score` (the chance that it is wrong), `flagged`, `reason`, and more."""
        return label_issues.issues(self._context)

    def duplicates(self, near: bool = False) -> pd.DataFrame:
        """Rows with identical features whose labels conflict, or that are in the test data too.

        With `near`, every row that has a copy, be it rounded, respelled, reworded or resized, and whatever its label.
        """
        return near_duplicates.table(self._context) if near else label_issues.duplicated(self._context)

    def decisions(self) -> pd.DataFrame:
        """What was decided in the dashboard's review, by row id."""
        return change.decisions_table(self._context.raw_rows, self._context.definition.decisions)

    def what_if(
        self,
        drop: Drop = None,
        relabel: Relabel = None,
        *,
        retrain: bool = True,
        seen: Drop = None,
        measure: Measure = None,
        targets: Ids = None,
        against: Ids = None,
    ) -> pd.DataFrame:
        """Each target's loss `before` the change, as `estimated`, and `retrained`. `attrs["gain"]` judges it overall.

        `seen` names the targets that helped to choose the change: by default, all that rows were ranked for. The gain
        is in `measure`, on the slice `targets`, or in the gap to the slice `against`.
        """
        changed = change.from_arguments(self._context, drop, relabel)
        return what_if(
            self._context, changed, retrain=retrain, seen=seen, measure=measure, targets=targets, against=against
        )

    def export(self, path: str | os.PathLike[str], drop: Drop = None, relabel: Relabel = None) -> pd.DataFrame:
        """Write the corrected training data in the format that it came in, and return the log of changes."""
        return export.export(self._context, change.from_arguments(self._context, drop, relabel), as_path(path))

    def corrected(self, drop: Drop = None, relabel: Relabel = None) -> "Study":
        """A new study of the corrected data, with the same targets and settings, and the model fitted again."""
        context = self._context
        return self._of(corrected_definition(context, change.from_arguments(context, drop, relabel)), context.scheduler)

    def report(self, path: str | os.PathLike[str], drop: Drop = None, relabel: Relabel = None) -> None:
        """Write the audit, the changes and their effect as one self-contained HTML file."""
        page = report.html(self._context, change.from_arguments(self._context, drop, relabel))
        export.write(as_path(path), page.encode())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the data, the model and the settings to one file."""
        study_file.save(self._context.definition_to_save(), as_path(path))

    @classmethod
    def open(cls, path: str | os.PathLike[str], *, trust: bool = False) -> "Study":
        """A saved study. One whose model carries its own code needs `trust=True`."""
        return cls._of(study_file.load(as_path(path), trust is True))

    def show(self, *, port: int | None = None, browser: bool = True, wait: bool | None = None) -> str:
        """Open this study in the dashboard and return its address. A script waits here until Ctrl-C."""
        return dashboard_launch.show(self._context.completed_definition(), port, browser, wait)

    def __repr__(self) -> str:
        data = self._context.raw_rows
        tests = f"{len(data.targets):,} test rows" if data.has_test else "no test rows"
        return f"Study of {data.label!r} ({data.task}): {len(data.train):,} training rows, {tests}"

    def _repr_html_(self) -> str:
        model = self._context.model
        return results.summary_html(repr(self), self.warnings, {model.name: self.metrics()}, self.notices)
