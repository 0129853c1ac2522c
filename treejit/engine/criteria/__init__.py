"""The criteria, a file each. To add a criterion, see `criterion.py`, and name it in `CRITERIA`."""

from treejit.engine.criteria.absolute_error import AbsoluteError
from treejit.engine.criteria.criterion import Criterion
from treejit.engine.criteria.custom import Custom
from treejit.engine.criteria.entropy import Entropy
from treejit.engine.criteria.gini import Gini
from treejit.engine.criteria.log_rank import LogRank
from treejit.engine.criteria.misclassification import Misclassification
from treejit.engine.criteria.poisson import Poisson
from treejit.engine.criteria.squared_error import SquaredError
from treejit.model.custom_criterion import CustomCriterion
from treejit.model.records import CUSTOM, LOG_RANK

#: By the name that the `criterion` of a classifier or a regressor takes.
CRITERIA: dict[str, type[Criterion]] = {
    "gini": Gini,
    "entropy": Entropy,
    "log_loss": Entropy,
    "misclassification": Misclassification,
    "squared_error": SquaredError,
    "friedman_mse": SquaredError,
    "absolute_error": AbsoluteError,
    "poisson": Poisson,
}


def criterion_class(given: str | CustomCriterion) -> type[Criterion]:
    """Return the class for an estimator's `criterion`, which is a name or a custom criterion."""
    if isinstance(given, CustomCriterion) or given == CUSTOM:
        return Custom
    return LogRank if given == LOG_RANK else CRITERIA[given]
