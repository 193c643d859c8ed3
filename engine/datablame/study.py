"""The public entry: a model with its data, and the questions that can be asked of them."""

import inspect
import os
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from datablame.analyses.changes import change, export
from datablame.analyses.changes.change import ColumnNames, MissingCodes, NewLabels
from datablame.analyses.changes.export import corrected_definition
from datablame.analyses.changes.what_if import what_if
from datablame.analyses.checks.comparison import Comparison, compare
from datablame.analyses.checks.datamodeling_score import Verification
from datablame.analyses.checks.fewest_to_flip import Flip, fewest_to_flip
from datablame.analyses.checks.verify import verify
from datablame.analyses.diagnoses.causes.causes import causes
from datablame.analyses.diagnoses.causes.groups import group_influence
from datablame.analyses.diagnoses.labels import label_issues, review
from datablame.analyses.diagnoses.leaks import duplicates
from datablame.analyses.diagnoses.slices import weak_slices
from datablame.analyses.influence import likeness, ranking, texts
from datablame.analyses.influence.cooks_distance import cooks_distance
from datablame.analyses.influence.expected_influence import expected_influence
from datablame.analyses.influence.parameter_change import parameter_change
from datablame.analyses.influence.row_map import row_map
from datablame.analyses.influence.similar_rows import similar_rows
from datablame.analyses.overview import report
from datablame.analyses.overview.column_table import column_table
from datablame.analyses.overview.findings import overview
from datablame.analyses.overview.repair.plan import StepNames, repair
from datablame.analyses.overview.repair.result import Repair
from datablame.analyses.performance import performance_tables
from datablame.analyses.versions.diff import Diff, diff
from datablame.context import dashboard_launch, definition, label_sources, study_file
from datablame.context.arguments import as_path, check_instances, check_kinds, check_paths
from datablame.context.measures import Measure
from datablame.context.row_ids import By, Ids
from datablame.context.study_context import StudyContext
from datablame.data.column_roles import Roles, column_names
from datablame.data.io import stored_outputs
from datablame.data.io.loading import train_and_test
from datablame.data.io.source import Header, Reading
from datablame.data.target_types.protocol import TaskName
from datablame.errors import OptionError, choices
from datablame.models.definition import ModelArguments, ModelSettings
from datablame.models.image_input import ImageInput
from datablame.models.model_loading import from_arguments
from datablame.models.recipe import Recipe
from datablame.progress_display import shown
from datablame.remarks import Remark
from datablame.results import Influence, SelfInfluence, documented
from datablame.row_display import summary_html


class Study:
    """A model with its training and test data, and the questions that can be asked of them.

    Start with `overview()`. Results are cached on disk, so asking again is quick. Three conventions hold everywhere:

    - The *targets* are the rows whose predictions are explained: the test rows. Without test data they are a held-out
    fifth of `train` if the model is trained here, and otherwise the training rows themselves.
    - Rows are named by *id*: the `id` column, a DataFrame's index, or a file's data rows counted from 0. An argument
    that takes several rows takes a list of ids, a boolean Series, or columns' values such as {"region": "south"}.
    - A *positive score* means that the training row helps: without it, the target's loss would be higher.

    Example:
        >>> study = datablame.Study(model, "train.csv", "test.csv", label="income", ignore=["source"])
        >>> study.overview()
        >>> study.influence().harmful(10)

    Args:
        model: A fitted model, the path of one, or None to have a default model trained. The study keeps its own copy.
        train: The training data: a table of pandas, Polars, Arrow or DuckDB, the path of a table or of pictures, a pair
            (X, y), or a PyTorch or Hugging Face dataset.
        test: The test data, in the same form.
        label: The column that the model predicts. By default, the one column that the model does not take, or one with
            a name such as "label" or "target".
        task: "classification", "regression" or, for a language model, "generation". By default, it follows from the
            model or from the label.
        id: A column of unique names for the rows.
        ignore: Columns that are not features. They are shown with each row, and rules can name them.
        categories: Columns of numbers that a default model should treat as categories.
        weight: A column of sample weights.
        group: A column whose values are groups of rows, such as patients, that no split or fold may separate.
        time: A column of dates or numbers. Held-out rows are then the latest, and no fold is fitted on the future.
        split: A column that says "train" or "test" for each row, in place of `test`.
        metric: The metric for questions about the targets as a whole: "loss", "accuracy", "balanced_accuracy", "f1",
            "precision", "recall", "positive_rate", "auc", "average_precision", "log_loss", "rmse", "mae" or "r2".
        positive: The positive class, for metrics such as "recall". Of two classes, the second by default.
        classes: The labels in the order of the model's outputs, if it only numbers them, or of the columns of
            `probabilities`. By default, their names and the training rows show the order.
        verified: The labels that are known to be right, which the audit learns from: "test", training rows, or a file
            of their ids. With "all", as for recorded facts, no label is called wrong.
        votes: Annotators' labels, as a table or file with the columns `row`, `annotator` and `label`.
        probabilities: In place of a model, its out-of-sample class probabilities, with a row for each row of the data:
            an array, a table or a .npy file. With test data, a pair of them.
        embeddings: In place of a model, a vector for each row, in the same forms as `probabilities`.
        display: A readable table with the same rows as `train`, to show in place of its features. With test data, it
            can be a pair of tables.
        sheet: The workbook's sheet that has the training rows.
        test_sheet: The sheet that has the test rows, in the test workbook or, without one, in the training workbook.
        header: The number of lines above a file's header, None if it has no header, or "infer".
        encoding: The text files' encoding, such as "cp1251". By default, it is detected.
        images: The folder or zip with the pictures that a table names, if they do not lie beside it.
        encoder: What embeds texts and pictures: a Hugging Face model's name or folder, or "none" for a simpler encoding
            that needs no download. By default, a small pretrained model if one can be loaded.
        image_input: An `ImageInput`, which says how your network takes its pictures.
        tokenizer: A text transformer's tokenizer: an object, a folder or a name.
        processor: A picture transformer's image processor.
        parameters: Names of the network's layers to take gradients in, such as ["layer.5", "classifier"], or "all".
        preprocessor: A fitted transformer that the rows pass through before the model, or the path of one.
        label_transform: "log", "log1p" or "log10", if the model predicts that function of the label.
        refit: Fit a model with the same settings on these rows, and study that one.
        default_model: What to train if `model` is None: "linear", "forest", "boosting", "neighbours" or "mlp".
        recipe: A `Recipe`, which says how to train a network again.
        checkpoints: A network's weights at points of its training, as state dicts or paths, for TracIn.
        learning_rates: The learning rate at each checkpoint, or one for all of them.
        architecture: If `model` is a file of weights, the `nn.Module` that they belong to, or the path of a model.py.
        activation: If `model` is the weights of an MLP, the activation between its layers, such as "relu".
        hyperparameters: Training settings that a boosted model's own file does not record, such as {"max_depth": 4}.
        device: The PyTorch device for a network. By default, CUDA if there is one.
        scheduler: A Dask scheduler's address or a `Client`, to retrain or build a gradient index on that cluster.
        seed: The seed of every random choice. The same inputs and seed give the same results.
        trust: Let a model file run code as it loads, as any pickle or joblib file can.

    Raises:
        DataError: The data cannot be read, or lacks a column that is named.
        ModelError: The model cannot be loaded, or does not match the data.
        TrustError: A model file would run code, and `trust` is not set.
        OptionError: An argument is unknown, or has a value that is not allowed.
        TooLargeError: The data is past a size limit.

    The model is run or trained when it is first needed, so a method can raise these errors too.
    """

    @shown("Reading the data and the model")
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
        classes: Iterable[Hashable] | None = None,
        verified: Any = None,
        votes: Any = None,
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
            options = inspect.unwrap(Study.__init__).__kwdefaults__
            raise OptionError(f"Study has no option {name!r}; {choices(name, options)}")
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
        check_paths(probabilities=probabilities, embeddings=embeddings, votes=votes, verified=verified)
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
            classes=column_names(classes, "classes", "a list of the labels"),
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
        if verified is not None or votes is not None:  # Both name rows, which have only now got their ids.
            data = self._context.raw_rows
            defined = label_sources.with_votes(label_sources.with_verified(defined, data, verified), data, votes)
            self._context = StudyContext(defined, scheduler)

    @classmethod
    def _of(cls, defined: definition.StudyDefinition, scheduler: object = None) -> "Study":
        study = cls.__new__(cls)
        study._context = StudyContext(defined, scheduler)
        return study

    @property
    @shown("Checking the data")
    def notices(self) -> list[str]:
        """A list of sentences on what was assumed in reading the data and the model, and on suspect columns."""
        return list(self._context.notices)

    @property
    @shown("Checking the model")
    def warnings(self) -> list[str]:
        """A list of reasons to doubt the results, such as a model that does not look fitted on these rows.

        Results repeat them in `warnings` or `attrs["warnings"]`, and they are logged to the "datablame" logger.
        """
        return list(self._context.warnings)

    @property
    @shown("Training the model")
    def model(self) -> Any:
        """The model that is studied: the one that was given, trained or refitted. To fit it again, copy it first."""
        context = self._context
        return context.kept("own model", None, lambda: context.user_model.fitted(lambda: context.model))

    @shown("Measuring the model")
    def metrics(self, by: By = None) -> pd.DataFrame:
        """Measure the model on the targets.

        Args:
            by: A column or a list of columns, to measure each of their values apart. Many different numbers or dates
                are cut into tenths.

        Returns:
            A DataFrame by metric, with the figures of the `model` and of a `baseline` that always gives the same
            answer. With `by`, a DataFrame by those columns' values, with the number of `rows` and each metric.

        Raises:
            OptionError: The targets have no such column.
            TooLargeError: The column has over 1,000 different values.
        """
        metrics = performance_tables.measured(self._context, by)
        return self._documented(metrics.table, metrics.notes)

    @shown("Predicting the rows")
    def predictions(self, rows: str = "targets") -> pd.DataFrame:
        """List the model's prediction for each row.

        Args:
            rows: "targets", or "train" for the training rows.

        Returns:
            A DataFrame by row id with `label`, `predicted` and `loss`. If the model gives probabilities, `confidence`
            is that of the predicted class.

        Raises:
            OptionError: `rows` is neither of the two.
        """
        return self._documented(performance_tables.predictions_table(self._context, rows), ())

    @shown("Scoring the rows")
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
        """Score how much each training row helps or hurts the predictions for the targets.

        Example:
            >>> study.influence(targets=[17]).harmful(5)
            >>> study.influence(targets={"sex": "female"}, against={"sex": "male"}, measure="recall")

        Args:
            method: An estimator's name, as listed by the command `datablame methods`. By default, the best for the
                model.
            targets: The targets to explain. By default, all. A `what_if` is later judged only on other targets.
            joint: Give one score for the targets together, in place of one for each.
            against: A second set of targets, to explain the gap: the first set's figure less this one's. It implies
                `joint`.
            measure: What to explain: "loss", "prediction" (whether right or wrong), or with `joint` a metric such as
                "auc" or a scikit-learn scorer. By default, the study's `metric` for the targets together, and the loss
                for targets that are named.
            **options: The estimator's options. For example, `refits=10` averages over ten retrained models.

        Returns:
            An `Influence`. A positive score means that the row helps.

        Raises:
            OptionError: The method, an option, the measure or a row id is unknown, or a metric lacks `joint`.
            UnavailableError: The method or the measure does not apply to this model.
        """
        return ranking.influence(
            self._context, method, targets=targets, joint=joint, against=against, measure=measure, options=options
        )

    @shown("Comparing the two rows")
    def why(self, target: Hashable, row: Hashable) -> pd.DataFrame:
        """Find the columns or words that make a training row and a target alike to the model.

        Args:
            target: The target's id.
            row: The training row's id.

        Returns:
            A DataFrame by column or word, the most important first, with its `share` of the likeness and its value in
            the `target` and in the `row`. `attrs["summary"]` says it in a sentence.

        Raises:
            OptionError: An id is unknown.
            UnavailableError: The rows have no columns or words, as with pictures.
        """
        found = likeness.why(self._context, target, row)
        return self._documented(found.table, found.warnings, summary=found.summary)

    @shown("Finding similar rows")
    def similar(self, target: Hashable, k: int = 10) -> pd.DataFrame:
        """List the training rows that are most like a target, by their distance in the model's features.

        Args:
            target: The target's id.
            k: How many rows.

        Returns:
            A DataFrame by row id, the nearest first, with the `distance` and the row's own columns. `attrs["summary"]`
            says how their labels compare with the target's.

        Raises:
            OptionError: The id is unknown, or `k` is negative.
            UnavailableError: The model has no such features, as a language model has not.
        """
        found = similar_rows(self._context, target, k)
        return self._documented(found.table, found.warnings, summary=found.summary)

    @shown("Scoring the tokens")
    def token_scores(self, target: Hashable, row: Hashable, **options: Any) -> pd.DataFrame:
        """For a transformer, split a training row's score for a target over the row's tokens.

        Args:
            target: The target's id.
            row: The training row's id.
            **options: Options of the estimator "gradient-index", whose score is split.

        Returns:
            A DataFrame in the order of the text, with each `token`, the `column` that it is from, and its `score`. The
            scores add up to the row's.

        Raises:
            OptionError: An id or an option is unknown.
            UnavailableError: The model is not a transformer of texts.
        """
        return texts.token_scores(self._context, target, row, options)

    @shown("Explaining the answer")
    def ask(self, prompt: str, completion: str | None = None, **options: Any) -> texts.Answer:
        """For a language model, find the training rows behind its answer to a prompt.

        Args:
            prompt: The text that the model is to continue.
            completion: The answer to explain. By default, the model writes its most likely one.
            **options: Options of the estimator "gradient-index".

        Returns:
            An `Answer`, with the completion and each training row's influence on it.

        Raises:
            OptionError: The answer is empty, or an option is unknown.
            UnavailableError: The model is not a language model.
        """
        return texts.ask(self._context, prompt, completion, options)

    @shown("Scoring the rows over several seeds")
    def expected_influence(
        self, method: str | None = None, *, targets: Ids = None, seeds: int = 10, **options: Any
    ) -> pd.DataFrame:
        """Retrain with other seeds and score the rows each time, to see how much of a ranking is luck.

        Args:
            method: An estimator's name, as listed by the command `datablame methods`. By default, the best for the
                model.
            targets: The targets whose mean loss is explained. By default, all.
            seeds: How many times to retrain, from 2 to 1,000.
            **options: The estimator's options.

        Returns:
            A DataFrame by training row id, with the mean `score`, its standard deviation as `spread`, and the shares of
            the runs in which the row is among the `top_ten` and the `bottom_ten`.

        Raises:
            OptionError: The method, an option or a row id is unknown, or `seeds` is out of range.
            UnavailableError: The model cannot be retrained, or the method does not apply to it.
        """
        found = expected_influence(self._context, method, targets=targets, seeds=seeds, options=options)
        return self._documented(found.table, [*found.notes, *found.warnings], method=found.method, seeds=found.seeds)

    @shown("Scoring the groups")
    def group_influence(
        self, rows: Ids = None, *, by: By = None, targets: Ids = None, measure: Measure = None, retrain: bool = True
    ) -> pd.DataFrame:
        """Measure what a group of training rows does, by dropping it as a whole.

        Args:
            rows: The training rows of one group: their ids, or a column and its value, as `{"source": "C"}`.
            by: In place of `rows`, a column or a list of columns whose values are the groups. They need not be
                features. Many different numbers or dates are cut into tenths.
            targets: The targets to measure on. By default, half of them, so that the others can still judge a fix.
            measure: The metric to judge by. By default, the study's `metric`, or the loss if `targets` is given.
            retrain: Refit the model without each group. If False, there are only estimates.

        Returns:
            A DataFrame by group, the most harmful first, with its number of `rows` and three figures for how much worse
            the metric gets without it, so that a harmful group's are negative. `additive` is the sum of its rows'
            scores, `newton` is one Newton step, and `retrained` is a real refit, with a 95% interval from `low` to
            `high`. `flagged` is the share of the group's labels that `label_issues()` flags.

        Raises:
            OptionError: Both or neither of `rows` and `by` are given, or a row id or column is unknown.
            UnavailableError: The measure has no value on these targets, or the model is a language model.
        """
        groups = group_influence(self._context, rows, by=by, targets=targets, measure=measure, retrain=retrain)
        facts = {name: getattr(groups, name) for name in ("summary", "value", "loss", "stand_out", "whole_classes")}
        return self._documented(groups.table, groups.remarks, metric=groups.scale.title, **facts)

    @shown("Looking for faults")
    def overview(self, measure: Measure = None) -> pd.DataFrame:
        """Look for seven kinds of fault in the data, and rank what is found by its cost.

        Args:
            measure: The metric to judge by: "loss", a name such as "auc", or a scikit-learn scorer. By default, the
                study's `metric`.

        Returns:
            A DataFrame with the lines "leaks", "values", "rows", "slices", "causes", "drift" and "labels", the
            costliest fault first. Each says whether it could be `checked`, whether something was `found`, and whether
            that is a `fault` or only worth a look. It has a `summary`, its `cost` in the metric (NaN if unknown), the
            `gain` from mending it (None if that was not tried), its `columns`, and the ids of its `rows`: training
            rows, or targets for a slice. `attrs["summary"]` is the main finding or, with no fault, what was looked for
            and what these inputs cannot show.

        Raises:
            OptionError: The measure is unknown, or is a rate, which is neither good nor bad.
            UnavailableError: The measure has no value for this model and these targets.
        """
        found = overview(self._context, measure)
        return self._documented(found.to_frame(), found.remarks, summary=found.headline, metric=found.metric)

    @shown("Looking at each column")
    def columns(self, measure: Measure = None, *, retrain: bool = True) -> pd.DataFrame:
        """Find what each column is worth, whether it differs between training and test, and its odd values.

        Args:
            measure: The metric to judge by: "loss", a name such as "auc", or a scikit-learn scorer. By default, the
                study's `metric`.
            retrain: Fit the model again without each of the ten columns that lose most when shuffled.

        Returns:
            A DataFrame by feature, the most needed first. `without` is how much worse the metric is once the model is
            fitted without it, and `shuffled` how much worse with its cells shuffled, or NaN if that was not measured.
            `drift` is the distance between training and test, from 0 to 1, and `drifts` whether that is large and
            beyond chance. It also has the `kind`, the share of `gaps`, what is `odd` in words, the `odd_values`, the
            `codes` among them that are better empty, and the ids of the `odd_rows`. The label has a line if it drifts
            or has odd values. `attrs["summary"]` sums it up.

        Raises:
            OptionError: The measure is unknown, or is a rate, which is neither good nor bad.
            UnavailableError: The features are not the columns of a table, or the measure has no value here.
        """
        found = column_table(self._context, measure, retrain=retrain)
        return self._documented(found.table.copy(), found.remarks, summary=found.summary)

    @shown("Looking for causes")
    def causes(self, k: int = 5, *, targets: Ids = None, measure: Measure = None, retrain: bool = True) -> pd.DataFrame:
        """Find groups of training rows that make the model worse, and name each by a short rule.

        Half of the targets choose the rules. The other half confirm them, on a model retrained without the rows.

        Args:
            k: The most rules to return.
            targets: The targets whose metric is to be explained, such as a weak slice's. By default, all.
            measure: The metric to judge by: "loss", a name such as "auc", or a scikit-learn scorer. By default, the
                study's `metric`.
            retrain: If False, the rules are only suspects with estimates, which is several times as fast.

        Returns:
            A DataFrame with a line for each `rule`, the best first. `rows` lists the ids of the training rows that meet
            it. `estimated` and `retrained` are how much worse the metric gets without those, so a cause's are negative,
            and `low` and `high` bound `retrained`. `confirmed` says whether retraining showed the harm, and `summary`
            says it in a sentence. `attrs["summary"]` is the main finding, or says that there is none.

        Raises:
            OptionError: `k` is below 1, a row id is unknown, or the measure is unknown or a rate.
            UnavailableError: There are no or too few test or held-out rows, or the model is a language model.
        """
        found = causes(self._context, k, targets=targets, measure=measure, retrain=retrain)
        judges = self._context.raw_rows.targets.ids[found.listed[0].judges].tolist() if found.listed else []
        facts = {"summary": found.summary, "metric": found.scale.title, "value": found.value}
        return self._documented(found.to_frame(), found.remarks, evaluation_targets=judges, **facts)

    @shown("Looking for weak slices")
    def weak_slices(self, k: int = 5, *, measure: Measure = None) -> pd.DataFrame:
        """Find groups of targets on which the model does badly, and name each by a short rule.

        To find the training rows behind a slice, pass its `rows` to `causes(targets=...)`.

        Args:
            k: The most rules to return.
            measure: The metric to judge by: "loss", a name such as "auc", or a scikit-learn scorer. By default, the
                study's `metric`.

        Returns:
            A DataFrame with a line for each `rule`, the `confirmed` ones first. `rows` and `size` are the ids and the
            number of its targets. `value` is the metric there, between `low` and `high`, and `others` is the metric on
            the other targets. `training_rows` counts the training rows that meet the rule, and `too_few` says that they
            are scarce. `summary` says it in a sentence, and `attrs["summary"]` is the main finding.

        Raises:
            OptionError: `k` is below 1, or the measure is unknown or a rate.
            UnavailableError: There are no or too few test or held-out rows, or the model is a language model.
        """
        slices = weak_slices(self._context, k, measure=measure)
        return self._documented(slices.table, slices.remarks, summary=slices.summary, metric=slices.scale.title)

    @shown("Comparing the versions")
    def diff(self, old: Any, *, k: int = 5, measure: Measure = None, sheet: str | None = None) -> Diff:
        """Find what changed since an older version of the training data, and which changes made the model worse.

        This study's model is fitted on both versions and judged on this study's targets, so only the data differs.

        Args:
            old: The older version: a `Study`, or training data in the same form as this study's. It is read with this
                study's roles, types and spellings.
            k: The most causes to return.
            measure: The metric to judge by: "loss", a name such as "auc", or a scikit-learn scorer. By default, the
                study's `metric`.
            sheet: The old workbook's sheet. By default, the one that this study's rows are in, if it has that.

        Returns:
            A `Diff`, with every added, removed, relabelled and edited row, and the causes among them.

        Raises:
            DataError: The older version cannot be read, or differs in its form or its task.
            OptionError: `k` is below 1, or the measure is unknown or a rate.
            UnavailableError: The model cannot be retrained, or there are no test or held-out rows.
        """
        check_paths(old=old)
        given = old._context.definition if isinstance(old, Study) else old
        return diff(self._context, given, k=k, measure=measure, sheet=sheet)

    @shown("Checking the scores")
    def verify(self, scores: Any, *, targets: Ids = None, models: int | None = None) -> Verification:
        """Check whether scores predict what happens when the model is really retrained on halves of the rows.

        The model is also retrained without the top rows and without random ones, which takes about as long again.

        Args:
            scores: An `Influence` or a `SelfInfluence` of this study. Scores from elsewhere are an array of shape
                (targets, training rows), or an array or Series with one score for each training row.
            targets: The targets that an array of scores is for. By default, all.
            models: How many models to retrain, from 10 up. By default, 200 for a small linear model, and else 50.

        Returns:
            A `Verification`, with a `verdict` and the rank correlation behind it.

        Raises:
            OptionError: The scores have the wrong shape, are of other rows, or are for the measure "prediction".
            UnavailableError: The model cannot be retrained.
        """
        return verify(self._context, scores, targets=targets, models=models)

    @shown("Comparing the methods")
    def compare(
        self,
        methods: Iterable[str] | None = None,
        *,
        targets: Ids = None,
        measure: Measure = None,
        k: int = 10,
        verify: bool = True,
    ) -> Comparison:
        """Run several estimators on the same targets, and recommend the one to use for this model.

        Args:
            methods: The estimators' names. By default, the model's default and up to five quick ones.
            targets: The targets to score. By default, 20 of them, or half of them under a metric other than the loss.
            measure: The metric to follow. By default, the study's `metric`, or the loss if `targets` is given.
            k: How many of the most helpful and most harmful rows count in the overlap of two estimators.
            verify: Check each estimator against retraining. Without that, none is recommended.

        Returns:
            A `Comparison`, with each estimator's accuracy and time, and their agreement.

        Raises:
            OptionError: A method, the measure or a row id is unknown, or `k` is below 1.
            UnavailableError: A method does not apply to this model.
            TooLargeError: There are too many scores to hold.
        """
        return compare(self._context, methods, targets=targets, measure=measure, k=k, verify=verify)

    @shown("Looking for rows that flip it")
    def fewest_to_flip(self, target: Hashable | None = None, *, parameter: str | None = None) -> Flip:
        """Look for the fewest training rows whose removal flips a predicted class or a coefficient's sign.

        The search gives up at half of the rows. Fewer rows may suffice, and finding none does not prove that none do.

        Args:
            target: The id of the target whose predicted class is to flip.
            parameter: In place of `target`, the coefficient whose sign is to flip, as `parameter_change()` names it.

        Returns:
            A `Flip`, with the rows, and the outcome of a refit without them.

        Raises:
            OptionError: Both or neither are given, the one given is unknown, or the target's label is a number.
            UnavailableError: The model cannot be retrained, or has no coefficients.
        """
        return fewest_to_flip(self._context, target, parameter=parameter)

    @shown("Scoring the rows")
    def self_influence(self, method: str | None = None, **options: Any) -> SelfInfluence:
        """Score how much each training row helps its own prediction. A high score means that it is memorised.

        Args:
            method: An estimator's name, as listed by the command `datablame methods`. By default, the best for the
                model, which for a language model is "likelihood-ratio".
            **options: The estimator's options.

        Returns:
            A `SelfInfluence`.

        Raises:
            OptionError: The method or an option is unknown.
            UnavailableError: The method does not apply to this model, or gives no self-influence.
        """
        return ranking.self_influence(self._context, method, options=options)

    @shown("Measuring Cook's distance")
    def cooks_distance(self, *, penalty: bool = True) -> pd.DataFrame:
        """Measure how far each training row moves the model's parameters. A network's are those of its last layer.

        Args:
            penalty: False gives the classical figures, of the same linear model fitted with no penalty.

        Returns:
            A DataFrame by training row id, with `cooks_distance`, `leverage` and the studentised `residual`.
            `attrs["threshold"]` is the usual cut-off, 4 / rows. For a model with no parameters, such as a forest, the
            distance is the row's share of all movement in the predictions, and the leverage is NaN.

        Raises:
            UnavailableError: The model is a language model.
        """
        found = cooks_distance(self._context, penalty=penalty)
        remarks = [*found.notes, *found.warnings]
        return self._documented(found.table, remarks, threshold=found.threshold, parameters=found.parameters)

    @shown("Measuring the parameters' changes")
    def parameter_change(self, rows: Iterable[Hashable] | None = None, *, exact: bool | None = None) -> pd.DataFrame:
        """Measure how each training row moves each coefficient of a linear model or of a network's last layer.

        Args:
            rows: The training rows to measure. By default, all.
            exact: True refits without each row, and False estimates that by one Newton step. By default, it refits if
                that takes up to about five seconds.

        Returns:
            A DataFrame by row id with a column for each parameter, the intercept last: its value with the row, less its
                value without. `attrs["exact"]` says whether it was refitted, `attrs["theta"]` has the parameters
                themselves, and `attrs["spread"]` the standard deviation of each one's feature.

        Raises:
            OptionError: A row id is unknown.
            UnavailableError: The model has no such parameters.
            TooLargeError: There are too many rows and parameters to hold; name fewer rows.
        """
        found = parameter_change(self._context, rows, exact)
        facts = {name: getattr(found, name) for name in ("exact", "method", "theta", "spread")}
        return self._documented(found.table, found.warnings, **facts)

    @shown("Laying out the map")
    def map(self) -> pd.DataFrame:
        """Lay the training rows out in two dimensions by t-SNE, so that similar rows lie close.

        Returns:
            A DataFrame by training row id, with `x` and `y`.
        """
        return row_map(self._context)

    @shown("Auditing the labels")
    def label_issues(self) -> pd.DataFrame:
        """Find the labels that are probably wrong, in the training data and the rows held out from it.

        It has learned from the `verified` labels, the `votes` and the answers given to `decide`.

        Returns:
            A DataFrame by row id. `label` is the given label, `score` the chance that it is wrong, and `flagged`
            whether that is above one half. `suggested` is the best guess at the true label, `alternative` the likeliest
            other label, and `reason` a sentence. `harm` estimates how much the study's metric would improve with the
            alternative. `attrs` has a `summary`, the `estimated_range` of the number of wrong labels, and `can_judge`,
            which is False if the features say too little about the label.

        Raises:
            UnavailableError: The model is a language model.
        """
        issues = label_issues.issues(self._context)
        facts = ("summary", "can_judge", "estimated_wrong", "estimated_range", "harm_to")
        return self._documented(issues.table, issues.remarks, **{name: getattr(issues, name) for name in facts})

    @shown("Auditing the labels")
    def to_review(
        self, count: int = 20, *, order: review.Order = "informative", annotator: Hashable | None = None
    ) -> list[Hashable]:
        """Choose the rows to check next. Ask again after `decide`, since every answer changes the choice.

        Args:
            count: How many rows.
            order: "informative" asks what teaches most, and every fourth row is random, to measure how many labels are
                wrong. "likeliest" asks about the likeliest mistakes, and "random" only measures.
            annotator: Only the rows that this annotator labelled.

        Returns:
            A list of row ids, which is shorter if fewer rows are left.

        Raises:
            OptionError: The count, the order or the annotator is not allowed.
            UnavailableError: The model is a language model.
        """
        if not isinstance(count, int | np.integer) or count < 0:
            raise OptionError(f"count must be a whole number from 0; got {count!r}.")
        positions = label_issues.to_review(self._context, order, annotator)[:count]
        return list(self._context.raw_rows.labelled.ids[positions].tolist())

    @shown("Saving the decisions")
    def decide(self, labels: NewLabels | str | os.PathLike[str] = None, drop: Ids = None) -> None:
        """Record the labels that you have checked. They join `decisions()`, and the audit learns from them.

        To take over suggestions that you have not checked, give them to `export` or `corrected` instead.

        Example:
            >>> study.decide({17: ">50K", 40: "<=50K"}, drop=[52])

        Args:
            labels: The right labels by row id, as a dict, a Series or a file with the columns `row` and `label`. A
                row's own label keeps it.
            drop: Ids of the training rows to remove.

        Raises:
            OptionError: A row id or a class is unknown, a row is both dropped and labelled, or too few would be left.
        """
        history = review.answered(self._context, labels, drop)
        self._context = self._context.reviewed(history.decisions, history.skipped)

    @shown("Auditing the labels")
    def annotators(self) -> pd.DataFrame:
        """Estimate how reliable each annotator is, from `votes` or a column named like annotator, worker or source.

        Returns:
            A DataFrame by annotator, the least reliable first: the `rows` that they labelled, the `wrong_share` with
            its 95% interval from `low` to `high`, and their usual `confusions`, such as "cat for dog".

        Raises:
            UnavailableError: The study names no annotators.
        """
        return label_issues.annotators(self._context)

    @shown("Looking for copies")
    def duplicates(self, near: bool = False) -> pd.DataFrame:
        """Find rows with identical features whose labels conflict, or that are in the test data too.

        Args:
            near: List every row that has a copy, whatever its label, and count rounded, respelled, slightly reworded or
                resized copies too.

        Returns:
            A DataFrame by training row id. Copies share a `set` number. Each has its `label`, whether a copy's label is
            in `conflict` with it, and the id of a `test_row` that copies it, or None. With `near`, `exact` says whether
            it has an identical copy, and `attrs["leaked_targets"]` lists the test rows that have a copy.

        Raises:
            UnavailableError: The model is a language model.
        """
        found = (duplicates.near if near else duplicates.identical)(self._context)
        facts = {name: value for name, value in vars(found).items() if near and name not in ("table", "notes")}
        return self._documented(found.table, found.notes, **facts)

    @shown("Reading the decisions")
    def decisions(self) -> pd.DataFrame:
        """List the decisions of the label review: those given to `decide`, and those that the study was saved with.

        Returns:
            A DataFrame by row id, the oldest first: the `action` ("keep", "relabel" or "drop"), the given `label`, the
                `new_label`, and when the decision was `made`.
        """
        return change.decisions_table(self._context.raw_rows, self._context.definition.decisions)

    @shown("Trying the change")
    def what_if(
        self,
        drop: Ids = None,
        relabel: NewLabels = None,
        *,
        drop_columns: ColumnNames = None,
        missing: MissingCodes = None,
        retrain: bool = True,
        seen: Ids = None,
        measure: Measure = None,
        targets: Ids = None,
        against: Ids = None,
    ) -> pd.DataFrame:
        """Find out what a change to the training rows or the columns would do. The study itself does not change.

        Example:
            >>> print(study.what_if(drop={"source": "C"}).attrs["gain"])

        Args:
            drop: Ids of the training rows to remove.
            relabel: New labels by row id, as a dict or a Series.
            drop_columns: Names of the columns to remove, or an array's positions. The test rows lose them too.
            missing: By column, the value or list of values that stand for a gap, such as `{"insulin": 0}`. They are
                emptied in the test rows too. If none of these four is given, the study's `decisions()` are applied.
            retrain: Fit the model again on the changed rows. If False, there is only an estimate, and no gain. A
                change to columns has no estimate.
            seen: The targets that helped to choose the change, and so may not judge it. By default, all for which
                training rows have been ranked on this machine. One seeded half of the targets never judges.
            measure: The metric to judge by: "loss", a name such as "auc", or a scikit-learn scorer. By default, the
                study's `metric`.
            targets: A slice of the targets on which to measure the gain. By default, all.
            against: A second slice, to measure the gain in the gap between the two.

        Returns:
            A DataFrame by target id, with each target's loss `before` the change and as `estimated` after it. With
            `retrain`, it also has the `retrained` loss, the `label`, `predicted_before` and `predicted_after`, and
            `attrs["gain"]` is a `Gain`, which says whether the change helped overall.

        Raises:
            OptionError: Too little would be left, a row id, class or column is unknown, no cell has a `missing` value,
                or a row is both dropped and relabelled.
            UnavailableError: The model cannot be retrained, or the measure has no value on these targets.
        """
        changed = change.from_arguments(self._context, drop, relabel, drop_columns, missing)
        outcome = what_if(
            self._context, changed, retrain=retrain, seen=seen, measure=measure, targets=targets, against=against
        )
        if outcome.gain is None:
            return self._documented(outcome.table, outcome.remarks)
        doubts = [remark for remark in outcome.gain.remarks if remark.level == "warning" and remark.kind != "metric"]
        return self._documented(outcome.table, [*outcome.remarks, *doubts], gain=outcome.gain)

    @shown("Repairing the data")
    def repair(self, *, measure: Measure = None, skip: StepNames = None, take: StepNames = None) -> Repair:
        """Mend the training data: make your decisions, try each finding's change, and keep those that earn their place.

        Sound data is left as it is, and a step that needs your knowledge is only offered. This study does not change.

        Example:
            >>> repair = study.repair()
            >>> print(repair.summary)
            >>> repair.export("train-repaired.csv")

        Args:
            measure: The metric to judge by: "loss", a name such as "auc", or a scikit-learn scorer. By default, the
                study's `metric`.
            skip: Names of steps to switch off, from the index of `Repair.steps`.
            take: Names of steps to take although they were only offered, or left out.

        Returns:
            A `Repair`, with its `summary`, `steps`, `gain` and `data`.

        Raises:
            OptionError: The measure or a step is unknown, or the steps would leave too little to train on.
            UnavailableError: The measure has no value on these targets.
        """
        plan = repair(self._context, measure, skip=skip, take=take)
        return Repair(self._context, plan, lambda defined: self._of(defined, self._context.scheduler))

    @shown("Writing the corrected data")
    def export(
        self,
        path: str | os.PathLike[str],
        drop: Ids = None,
        relabel: NewLabels = None,
        *,
        drop_columns: ColumnNames = None,
        missing: MissingCodes = None,
    ) -> pd.DataFrame:
        """Write the corrected training data, in the format that it came in.

        A DataFrame's index is written as a column, unless it is whole numbers without a name.

        Args:
            path: The file to write, with that format's suffix. A DataFrame goes to .csv, .parquet or .xlsx, and
                arrays to .npz.
            drop: Ids of the training rows to remove.
            relabel: New labels by row id, as a dict or a Series.
            drop_columns: Names of the columns to remove, or an array's positions.
            missing: By column, the value or list of values to empty. If none of these four is given, the study's
                `decisions()` are applied.

        Returns:
            The log of changes: a DataFrame by row id, with the `action`, the old `label` and the `new_label`.
                `attrs["notes"]` says what the file could not keep, if anything.

        Raises:
            OptionError: The suffix is wrong, or the change is one that `what_if` refuses.
            StorageError: The file cannot be written.
        """
        changed = change.from_arguments(self._context, drop, relabel, drop_columns, missing)
        notes = export.export(self._context, changed, as_path(path))
        return documented(change.log_table(self._context.raw_rows, changed), notes)

    @shown("Correcting the data")
    def corrected(
        self,
        drop: Ids = None,
        relabel: NewLabels = None,
        *,
        drop_columns: ColumnNames = None,
        missing: MissingCodes = None,
    ) -> "Study":
        """Make a study of the corrected data. This study does not change.

        Args:
            drop: Ids of the training rows to remove.
            relabel: New labels by row id, as a dict or a Series.
            drop_columns: Names of the columns to remove, or an array's positions.
            missing: By column, the value or list of values to empty. If none of these four is given, the study's
                `decisions()` are applied.

        Returns:
            A new `Study` with the same targets and settings, whose model is fitted again. Its test rows have the
                same changes to their columns.

        Raises:
            OptionError: The change is one that `what_if` refuses.
            UnavailableError: The study has stored predictions, and no model to fit.
        """
        changed = change.from_arguments(self._context, drop, relabel, drop_columns, missing)
        return self._of(corrected_definition(self._context, changed), self._context.scheduler)

    @shown("Writing the report")
    def report(
        self,
        path: str | os.PathLike[str],
        drop: Ids = None,
        relabel: NewLabels = None,
        *,
        drop_columns: ColumnNames = None,
        missing: MissingCodes = None,
    ) -> None:
        """Write the overview, the label audit, the changes and their effect as one self-contained HTML file.

        Args:
            path: The file to write.
            drop: Ids of the training rows to remove.
            relabel: New labels by row id, as a dict or a Series.
            drop_columns: Names of the columns to remove, or an array's positions.
            missing: By column, the value or list of values to empty. If none of these four is given, the study's
                `decisions()` are applied.

        Raises:
            OptionError: The change is one that `what_if` refuses.
            StorageError: The file cannot be written.
        """
        changed = change.from_arguments(self._context, drop, relabel, drop_columns, missing)
        export.write(as_path(path), report.html(self._context, changed).encode())

    @shown("Saving the study")
    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the data, the model and the settings to one file, which `Study.open` and the dashboard read.

        Args:
            path: The file to write. Its name usually ends in ".datablame".

        Raises:
            StorageError: The file cannot be written.
        """
        study_file.save(self._context.definition_to_save(), as_path(path))

    @classmethod
    @shown("Opening the study")
    def open(cls, path: str | os.PathLike[str], *, trust: bool = False) -> "Study":
        """Read a study that `save` wrote, or that was downloaded from the dashboard.

        Args:
            path: The study's file.
            trust: Let the file run code, which it needs if its model carries code of its own.

        Returns:
            The `Study`, with its review decisions.

        Raises:
            StorageError: The file is missing, damaged or from a later release.
            TrustError: The file would run code, and `trust` is not set.
        """
        return cls._of(study_file.load(as_path(path), trust is True))

    def show(self, *, port: int | None = None, browser: bool = True, wait: bool | None = None) -> str:
        """Open this study in the dashboard. The server listens on 127.0.0.1, and ends with this process.

        Args:
            port: The server's port. By default, any free one.
            browser: Open the page in a web browser.
            wait: Block until Ctrl-C. By default, a script waits, and a notebook or an interactive shell goes on.

        Returns:
            The address of the study's overview.

        Raises:
            OptionError: The port is taken, or the server did not start.
        """
        with shown("Preparing the study"):
            completed = self._context.completed_definition()
        return dashboard_launch.show(completed, port, browser, wait)

    def _documented(self, table: pd.DataFrame, remarks: Iterable[Remark], **facts: Any) -> pd.DataFrame:
        return documented(table, [*self._context.warnings, *remarks], **facts)

    def __repr__(self) -> str:
        data = self._context.raw_rows
        tests = f"{len(data.targets):,} test rows" if data.has_test else "no test rows"
        return f"Study of {data.label!r} ({data.task}): {len(data.train):,} training rows, {tests}"

    @shown("Measuring the model")
    def _repr_html_(self) -> str:
        model = self._context.model
        return summary_html(repr(self), self.warnings, {model.name: self.metrics()}, self.notices)
