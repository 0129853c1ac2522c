"""Fitted trees: their arrays, conditions, predictions and saved form."""

from treejit.model.builder import LinkedNode, TreeBuilder
from treejit.model.fitted import Model
from treejit.model.prediction import apply
from treejit.model.split import Split
from treejit.model.topology import LEAF
from treejit.model.tree import NO_FEATURE, Tree
