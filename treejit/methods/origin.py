"""What a model records of the settings by which its trees were grown."""

from treejit.data import Target
from treejit.engine import Settings, criterion_class
from treejit.model.custom_criterion import CustomCriterion
from treejit.model.leaves import LEAF_KINDS, CustomMean, CustomValue
from treejit.model.records import CUSTOM, Origin


def origin_of(settings: Settings, target: Target, ccp_alpha: float = 0.0) -> Origin:
    """The origin of trees that are grown with some settings, and pruned at `ccp_alpha`."""
    criterion = settings.criterion
    sizing = settings.in_words(ccp_alpha)
    if isinstance(criterion, CustomCriterion):
        leaf_kind = CustomMean.name if CustomMean.suits(target) else CustomValue.name
        return Origin(leaf_kind, CUSTOM, custom_value_name=criterion.predicts, sizing=sizing)
    built_in = criterion_class(criterion)
    if built_in.leaf_kind not in LEAF_KINDS:
        raise ValueError(
            f"{built_in.__name__}.leaf_kind is {built_in.leaf_kind!r}, which is not the name of a "
            f"class in model/leaves. Those are {', '.join(map(repr, LEAF_KINDS))}."
        )
    return Origin(built_in.leaf_kind, criterion, has_spread=built_in.has_spread, sizing=sizing)
