"""Reading the rows that a model is fitted or edited on, as an estimator's parameters say."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from treejit._jit import Floats, Ints
from treejit.data import Dataset, Schema, Table, Target, seasons
from treejit.data.decisions import class_sizes, with_decisions, with_usual_event
from treejit.data.exposure import as_rates
from treejit.data.fingerprint import TRAINING, Fingerprint
from treejit.data.level_scores import CrossFitting, many_level_columns
from treejit.data.lookup import find_exposure
from treejit.data.messages import quote, warn
from treejit.data.monotonic import read_monotonic
from treejit.data.row_values import read_groups
from treejit.data.schema_learning import calendar_columns, learn_schema, with_calendar_parts
from treejit.data.targets import (
    joined,
    learn_follow_up,
    learn_target,
    named_apart,
    split_outputs,
    stack_outputs,
)
from treejit.data.totals import on_totals
from treejit.data.weights import are_uneven, read_weights, refuse_weightless_classes, weigh_classes
from treejit.model.custom_criterion import CustomCriterion
from treejit.model.fitted import Model
from treejit.model.records import LOG_RANK, Origin
from treejit.model.responses import responses_of
from treejit.model.rows import read_features, read_outcomes


@dataclass(frozen=True, eq=False)
class TrainingRows:
    """The rows that a model is fitted or edited on, and what their columns and targets are."""

    schema: Schema
    targets: tuple[Target, ...]
    data: Dataset
    custom_criterion: CustomCriterion | None = None
    groups: Ints | None = None

    @cached_property
    def fingerprint(self) -> Fingerprint:
        """What a model keeps in order to recognise these rows."""
        return Fingerprint.of(self.schema, self.data.matrix, self.data.weights, TRAINING)

    def recorded_in(self, model: Model) -> Model:
        """A model that was made from these rows, with the little that it keeps of them."""
        return model.with_fingerprints(self.fingerprint).profiled_on(self.data)

    def empty_model(self, origin: Origin) -> Model:
        """A model of these columns and targets that has no trees yet."""
        return Model(self.schema, self.targets, (), origin, custom_criterion=self.custom_criterion)


class RowReader(NamedTuple):
    """Reads X and y. Its fields are the estimator's parameters that bear on that."""

    owner: str  # the name of the estimator's class, for messages
    #: For a classifier: the regressor to suggest if y turns out to hold numbers. Otherwise empty.
    regressor_name: str = ""
    takes_sparse: bool = False
    takes_several_outputs: bool = False
    categorical_features: Any = "from_dtype"
    exposure_column: Any = None
    custom_criterion: CustomCriterion | None = None
    class_weight: Any = None
    pos_label: Any = None
    costs: Any = None
    criterion_name: str = ""
    judges_levels: bool = False  # as `category_penalty="auto"` asks
    calendar: tuple[str, ...] = ()  # the names of the parts that a time may offer
    tests_parts: bool = False  # whether a part must show an effect, as with `calendar=True`
    monotonic_cst: Any = None

    def read_training_rows(
        self, table: Table, y: Any, sample_weight: Any, groups: Any = None
    ) -> TrainingRows:
        """Describe the columns and the targets, and turn them into arrays."""
        if table.sparse is not None and not self.takes_sparse:
            raise TypeError(f"{self.owner} takes no sparse X. Pass X.toarray().")
        warnings: list[str] = []
        with table.reading():
            schema, matrix = learn_schema(
                table, self.categorical_features, warnings, self.exposure_column
            )
            try:
                targets, codes, weights = self._learn_targets(table, y, sample_weight, warnings)
                targets = self.describe(schema, targets, are_uneven(weights))
                data = Dataset(matrix, codes, weights, max(target.n_classes for target in targets))
                warnings += on_totals(table, schema, targets, data)
                targets = self._as_predicted(schema, targets)
                data = self.weigh(targets, as_rates(data, schema.read_exposure(table), table))
            finally:  # a warning about X can give the cause of an error in y
                warn(warnings)
            schema, matrix = with_calendar_parts(schema, matrix, self.calendar_parts(schema))
            data = replace(data, matrix=matrix)
            tested = self.features_to_test(schema, table.n_rows)
            if tested:
                values = dict(zip(tested, matrix.take(None, tested), strict=True))
                schema = self.with_idle_parts(schema, values, data)
            group_codes = read_groups(groups, table)
            schema, data = self._with_scores(schema, data, group_codes)
        return TrainingRows(schema, targets, data, self.custom_criterion, group_codes)

    def calendar_parts(self, schema: Schema) -> dict[int, tuple[str, ...]]:
        """By the position of each column of times: the calendar parts that it may offer.

        A column with a monotonic constraint has none, since a weekday would break the constraint.
        """
        columns = calendar_columns(schema) if self.calendar else []
        signs = read_monotonic(self.monotonic_cst, schema) if columns else ()
        return {column: self.calendar for column in columns if not (signs and signs[column])}

    def features_to_test(self, schema: Schema, n_rows: int) -> list[int]:
        """The calendar parts that must show an effect in so many rows, and their columns."""
        if not self.tests_parts or n_rows > seasons.MOST_TESTED_ROWS:
            return []
        parts = seasons.calendar_positions(schema)
        return [*schema.columns_of(parts), *parts]

    def with_idle_parts(self, schema: Schema, values: dict[int, Floats], data: Dataset) -> Schema:
        """The schema with its idle parts marked, given the values of the `features_to_test`."""
        outcomes = data.without_class_weights()
        responses = responses_of(outcomes, self.custom_criterion or self.criterion_name)
        if responses is None:
            return schema
        return seasons.with_idle_parts(schema, values, responses, outcomes.relative_weights)

    def _with_scores(
        self, schema: Schema, data: Dataset, groups: Ints | None
    ) -> tuple[Schema, Dataset]:
        """The schema and the rows, with scores in place of the columns of many levels."""
        if not self.judges_levels:
            return schema, data
        n_rows = data.matrix.n_rows if data.own_weights is None else (data.own_weights > 0).sum()
        columns = many_level_columns(schema, n_rows)
        codes = dict(zip(columns, data.matrix.take(None, columns), strict=True)) if columns else {}
        cross_fitting = self.cross_fitting(schema, codes, data, groups)
        if cross_fitting is None:
            return schema, data
        cross_fitting = cross_fitting.judged()
        schema = cross_fitting.schema
        if not schema.scored:
            return schema, data
        matrix = data.matrix.widened(len(schema.features))
        schema.put_derived(matrix, schema.scored)
        return schema, replace(data, matrix=matrix, cross_fitting=cross_fitting)

    def cross_fitting(
        self, schema: Schema, codes: dict[int, Floats], data: Dataset, groups: Ints | None
    ) -> CrossFitting | None:
        """What scores some columns by the targets of `data`; None if those cannot be scored."""
        if not codes:
            return None
        outcomes = data.without_class_weights()
        responses = responses_of(outcomes, self.custom_criterion or self.criterion_name)
        if responses is None:
            return None
        return CrossFitting(schema, codes, responses, outcomes.relative_weights, groups)

    def _learn_targets(
        self, table: Table, y: Any, sample_weight: Any, warnings: list[str]
    ) -> tuple[tuple[Target, ...], Any, Any]:
        """The targets' descriptions, their codes or numbers, and the rows' weights."""
        if self.criterion_name == LOG_RANK:
            target, outcomes = learn_follow_up(y, table)
            return (target,), outcomes, read_weights(sample_weight, table)
        columns = split_outputs(y) if self.takes_several_outputs else [y]
        if self.custom_criterion is not None:
            columns = self.custom_criterion._as_numbers(columns, table)
        learned = [learn_target(column, table, self.regressor_name, warnings) for column in columns]
        weights = read_weights(sample_weight, table)
        targets = []
        for target, codes in learned:
            targets.append(with_usual_event(target, class_sizes(target, codes, weights)))
        return named_apart(targets), stack_outputs([codes for _, codes in learned]), weights

    def _as_predicted(self, schema: Schema, targets: tuple[Target, ...]) -> tuple[Target, ...]:
        """The targets; or the one value, such as a hazard, that a custom criterion predicts."""
        criterion = self.custom_criterion
        if criterion is None or criterion._predicts_y(len(targets)):
            return targets
        if schema.exposure is not None:
            raise ValueError(
                f"exposure_column needs a criterion that predicts y, and {criterion!r} does not."
            )
        return (joined(targets, criterion.predicts),)

    def describe(
        self, schema: Schema, targets: tuple[Target, ...], is_weighted: bool
    ) -> tuple[Target, ...]:
        """The targets with the reader's `pos_label` and `costs`."""
        warnings: list[str] = []
        targets = with_decisions(targets, self.pos_label, self.costs, warnings)
        warn(warnings)
        refuse_weightless_classes(self.class_weight, targets)
        is_rate = schema.exposure is not None or targets[0].is_rate
        return tuple(replace(x, is_rate=is_rate, is_weighted=is_weighted) for x in targets)

    def applied_to(self, model: Model, is_weighted: bool | None = None) -> Model:
        """A model that is about to be changed, with the reader's `pos_label` and `costs`."""
        schema = model.schema
        if find_exposure(schema.names, self.exposure_column) != schema.exposure:
            raise ValueError(
                f"exposure_column={quote(self.exposure_column)} is not what the model was fitted "
                "with. Set it back, or fit afresh."
            )
        if is_weighted is None:
            is_weighted = model.targets[0].is_weighted
        return replace(model, targets=self.describe(schema, model.targets, is_weighted))

    def weigh(self, targets: tuple[Target, ...], data: Dataset) -> Dataset:
        """Some rows with any `class_weight` applied."""
        if self.class_weight is None:
            return data
        weights = weigh_classes(self.class_weight, targets, data.targets, data.weights)
        return data.with_class_weights(weights)

    def read_more_rows(
        self, model: Model, table: Table, y: Any, sample_weight: Any, groups: Ints | None = None
    ) -> Dataset:
        """More rows for a fitted model, with their targets, weighted as training rows are."""
        matrix = read_features(model, table, self.owner)
        outcomes = read_outcomes(model.judged_by(self.custom_criterion), table, y, sample_weight)
        data = self.weigh(model.targets, replace(outcomes, matrix=matrix))
        if not model.schema.scored:
            return data
        return replace(data, cross_fitting=self._cross_fitting_again(model, data, groups))

    def _cross_fitting_again(
        self, model: Model, data: Dataset, groups: Ints | None
    ) -> CrossFitting | None:
        """What cross-fits some rows, if a model's scores came from them. Other rows need none."""
        schema = model.schema
        has_new_classes = data.n_classes and data.targets.min() < 0
        if has_new_classes or not model.fingerprints:
            return None
        if not model.fingerprints[0].share_in(schema, data.matrix, data.weights):
            return None
        columns = schema.columns_of(schema.scored)
        codes = dict(zip(columns, data.matrix.take(None, columns), strict=True))
        cross_fitting = self.cross_fitting(schema, codes, data, groups)
        if cross_fitting is None or not cross_fitting.agrees_with_schema:  # y is another one
            return None
        return cross_fitting
