"""Taking a forest apart into one-tree models, and making a forest of such models."""

from dataclasses import replace

from treejit.data import Schema, Target
from treejit.data.learning import most_general
from treejit.data.messages import examples, quote
from treejit.data.profiles import Profile
from treejit.model import Model
from treejit.model.records import ForestRecord, Origin


def member_origins(forest: Model) -> list[Origin]:
    """The origin of each of a forest's trees."""
    known = forest.forest.member_origins
    grown_here = replace(forest.origin, is_drawn=True)
    return [*known, *[grown_here] * (len(forest.trees) - len(known))]


def members_of(forest: Model) -> list[Model]:
    """Each of a forest's trees as a model of its own."""
    pairs = zip(forest.trees, member_origins(forest), strict=True)
    return [forest.with_trees([tree], origin) for tree, origin in pairs]


def forest_of(members: list[Model], before: Model | None, task: str) -> Model:
    """The forest of some one-tree models, which takes the place of the forest `before`."""
    trees = tuple(member.tree for member in members)
    if before is None:
        before = replace(members[0], trees=())
    if trees == before.trees:
        return before
    for place, member in enumerate(members):
        difference = _difference(member, before, task)
        if difference:
            raise ValueError(
                f"Tree {place} cannot join this forest: {difference}. The trees of a forest must "
                "be fitted on the same columns, levels and classes."
            )

    distinct_schemas = {id(model.schema): model.schema for model in (before, *members)}.values()
    by_column = zip(*(schema.features for schema in distinct_schemas), strict=True)
    schema = replace(before.schema, features=tuple(map(most_general, by_column)))
    record = ForestRecord(
        member_origins=tuple(member.origin for member in members),
        n_assignments=before.forest.n_assignments + 1,
    )
    profiles: dict[int, Profile] = {}
    for member in reversed(members):  # so that each column has that of the first tree to use it
        profiles |= member.profiles
    origin = members[0].origin
    forest = Model(schema, before.targets, trees, origin, profiles=profiles, forest=record)
    fingerprints = [fingerprint for member in members for fingerprint in member.fingerprints]
    return forest.with_fingerprints(*fingerprints)


def _difference(member: Model, forest: Model, task: str) -> str:
    """In words, the first thing that would make a forest misread a tree; empty if there is none."""
    if member.targets[0].task != task:
        return f"it predicts {member.targets[0].task}"
    if member.schema.exposure != forest.schema.exposure:
        return "it has another exposure_column"
    if member.schema is not forest.schema:
        names = member.schema.column_names
        wanted_names = forest.schema.column_names
        if names != wanted_names:
            return f"its columns are {examples(names, 8)}, not {examples(wanted_names, 8)}"
        if not _derives_alike(member.schema, forest.schema):
            return (
                "its rows gave other calendar parts or other scores of levels, which "
                "calendar=False and category_penalty=2 would leave out"
            )
        for feature, wanted in zip(member.schema.features, forest.schema.features, strict=True):
            if not feature.reads_like(wanted):
                is_same_kind = feature.kind == wanted.kind
                what = "other levels" if is_same_kind else f"the kind {feature.kind!r}"
                return f"its column {quote(feature.name)} has {what}"
    if len(member.targets) != len(forest.targets):
        return "it has another number of outputs"
    differences = map(_difference_of_target, member.targets, forest.targets)
    return next(filter(None, differences), "")


def _derives_alike(schema: Schema, wanted: Schema) -> bool:
    """Whether two schemas of the same columns have the same derived features."""
    if schema.names != wanted.names:
        return False
    derived = range(schema.n_columns, len(schema.features))
    return all(schema.features[i].reads_like(wanted.features[i]) for i in derived)


def _difference_of_target(target: Target, wanted: Target) -> str:
    if target.labels != wanted.labels:
        return f"its classes are {examples(target.labels, 8)}, not {examples(wanted.labels, 8)}"
    if target.columns != wanted.columns:
        return "its y has other columns"
    if target.time_kind != wanted.time_kind:
        return f"its times are {target.time_kind}s"
    if target.is_rate != wanted.is_rate:
        return "it was fitted with exposure" if target.is_rate else "it was fitted without exposure"
    if target.name != wanted.name and "y" not in (target.name, wanted.name):  # "y" is no name
        return f"it predicts {quote(target.name)}, not {quote(wanted.name)}"
    return ""
