"""`tree_` shows the arrays and scikit-learn's members, and none of our helpers."""

import re

import numpy as np
import pytest
from sklearn.tree import DecisionTreeClassifier

import treejit as tj
from treejit.model.public_tree import PublicTree, TreeArrays


def public_names(item):
    return {name for name in dir(item) if not name.startswith("_")}


def documented_names(owner):
    entries = re.findall(r"^ *([\w, ]+) : ", owner.__doc__, re.MULTILINE)
    return {name for entry in entries for name in entry.split(", ")}


def test_every_member_is_documented_or_scikit_learns(penguins):
    theirs = public_names(DecisionTreeClassifier().fit([[0], [1]], [0, 1]).tree_)
    documented = documented_names(TreeArrays) | documented_names(PublicTree)
    tree = tj.DecisionTreeClassifier(max_depth=1).fit(*penguins).tree_
    assert public_names(tree) - theirs - documented == set()
    assert {"feature", "threshold", "left", "right", "value"} <= documented <= public_names(tree)


def test_the_arrays_cannot_be_changed(penguins):
    tree = tj.DecisionTreeClassifier(max_depth=1).fit(*penguins).tree_
    with pytest.raises(AttributeError):
        tree.threshold = np.zeros(3)
    with pytest.raises(ValueError, match="read-only"):
        tree.threshold[0] = 0.0
