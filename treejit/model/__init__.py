"""Fitted trees: their arrays, conditions, predictions and saved form."""

from treejit.model.builder import LinkedNode, TreeBuilder
from treejit.model.fitted import Model
from treejit.model.node_arrays import NO_FEATURE
from treejit.model.prediction import apply
from treejit.model.split import Split
from treejit.model.topology import LEAF
from treejit.model.tree import Tree
