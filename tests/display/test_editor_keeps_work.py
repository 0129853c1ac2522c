"""The editor loses no edit: to a restart, to growth, to a control, or to its own code."""

import io
import os
import stat
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

import treejit as tj
from tests.display.test_editor import assert_code_rebuilds, choose, send
from tests.problems import credit_split

TRAIN, TEST = credit_split()


def open_editor(rows=TRAIN, **parameters):
    return tj.editor(tj.DecisionTreeClassifier(**parameters), *rows, TEST)


def force(editor, node, column, text):
    send(editor, "select", node=node)
    choose(editor, column)
    send(editor, "try", text=text)
    send(editor, "split")


def edited():
    editor = open_editor(min_samples_leaf=30)
    force(editor, 0, "Income", "100")
    send(editor, "grow", levels=2)
    send(editor, "round")
    return editor


def by_hand(editor):
    lines = editor.tree.to_text().splitlines()
    return {x.split("] ")[1].split(" (set by hand)")[0] for x in lines if "set by hand" in x}


def draft_files():
    return list(Path(os.environ["XDG_STATE_HOME"]).rglob("*.draft"))


def test_the_next_editor_takes_up_the_tree_and_its_code():
    first, second = edited(), open_editor(min_samples_leaf=30)
    (offer,) = second._status["offers"]
    assert offer.startswith(f"{first.tree.get_n_leaves()} leaves") and "other rows" not in offer
    assert "round_thresholds" in second._saved["text/html"]  # so Run All erases no code
    assert not send(second, "take_up")
    assert (second.code, second._status["offers"]) == (first.code, [])
    np.testing.assert_array_equal(*(x.tree.predict_proba(TEST[0]) for x in (first, second)))
    send(second, "undo")
    assert second.tree.get_n_leaves() == 1


def test_an_edit_in_the_next_editor_does_not_overwrite_the_draft():
    first, second = edited(), open_editor(min_samples_leaf=30)
    force(second, 0, "Age", "30")
    third = open_editor(min_samples_leaf=30)
    assert [offer.split(",")[0] for offer in third._status["offers"]] == ["2 leaves", "8 leaves"]
    send(third, "take_up", place=1)
    assert third.code == first.code


@pytest.mark.parametrize("rows", [slice(500, None), slice(0, 150)])
def test_a_tree_is_taken_up_on_another_draw_of_the_rows(rows):
    first, others = edited(), tuple(part[rows] for part in TRAIN)
    second = tj.editor(tj.DecisionTreeClassifier(), *others)
    assert "on other rows" in second._status["offers"][0]
    assert "round_thresholds" not in second._saved["text/html"]
    assert "made on other rows" in send(second, "take_up")
    together = pd.crosstab(first.tree.apply(others[0]), second.tree.apply(others[0]))
    assert np.count_nonzero(together) == len(together) == second.tree.get_n_leaves()
    assert by_hand(second) == by_hand(first)
    assert_code_rebuilds(second, *others)


def test_a_tree_that_is_taken_up_knows_the_rows_that_made_it():
    edited()
    X, y = (pd.concat(parts) for parts in zip(TEST, TRAIN, strict=True))
    is_kept = X["Marital"][:3_000] != "divorced"  # so that the levels have other codes
    rows = X[:3_000][is_kept], y[:3_000][is_kept]
    with pytest.warns(tj.TreejitWarning, match="unseen"):
        editor = tj.editor(tj.DecisionTreeClassifier(), *rows, (X[3_000:], y[3_000:]))
    for do, side in ("take_up", "Given"), ("undo", "Held out"):
        send(editor, do)
        assert editor._status["sides"][1] == side


def test_a_draft_is_offered_though_a_newer_one_is_the_starting_tree():
    size = edited().tree.get_n_leaves()
    send(other := open_editor(), "grow", levels=1)
    (offer,) = tj.editor(other.tree, *TRAIN)._status["offers"]
    assert offer.startswith(f"{size} leaves")


def test_nothing_is_offered_that_is_undone_or_in_use_or_of_other_columns(penguins):
    editor = edited()
    assert not tj.editor(tj.DecisionTreeClassifier(), *penguins)._status["offers"]
    assert not tj.editor(editor.tree, *TRAIN)._status["offers"]
    for _ in range(3):
        send(editor, "undo")
    assert not open_editor()._status["offers"]


def test_drafts_are_private_and_few_and_a_damaged_one_is_passed_over(penguins):
    for depth in range(23):
        send(tj.editor(tj.DecisionTreeClassifier(), *penguins), "grow", levels=1 + depth % 2)
    files = draft_files()
    assert len(files) == 20
    assert os.name == "nt" or stat.S_IMODE(files[0].parent.stat().st_mode) == 0o700
    files[0].write_bytes(b"PK")
    assert len(tj.editor(tj.DecisionTreeClassifier(), *penguins)._status["offers"]) == 2


def test_an_edit_that_cannot_be_kept_says_so(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "file"))
    editor = open_editor()
    assert "could not be kept" in send(editor, "grow", levels=1)
    assert editor.tree.get_n_leaves() == 2


@pytest.mark.parametrize("levels", [1, 2, None])
def test_growth_goes_on_under_splits_set_by_hand(levels):
    editor = open_editor(min_samples_leaf=30, max_leaf_nodes=12)
    force(editor, 0, "Income", "100")
    send(editor, "select", node=2)
    send(editor, "grow", levels=1)
    force(editor, 3, "Age", "33")
    forced = by_hand(editor)
    send(editor, "select", node=0)
    assert not send(editor, "grow", levels=levels)
    assert by_hand(editor) == forced and len(forced) == 4
    if levels:
        assert editor.tree.get_depth() == 3 + levels
        assert editor.tree.tree_.left[1] > 0
    else:
        assert editor.tree.get_n_leaves() == 12
    assert_code_rebuilds(editor, *TRAIN)


def test_growing_under_several_nodes_is_growing_under_each():
    tree = tj.DecisionTreeClassifier(max_depth=3).fit(*TRAIN)
    options = {"max_depth": 5, "exclude": ["Income"]}
    in_turn = tree.grow(*TRAIN, 6, **options).grow(*TRAIN, 1, **options)
    assert tree.grow(*TRAIN, [1, 6, 3], **options).to_text() == in_turn.to_text()


def test_removing_a_split_set_by_hand_is_announced():
    editor = edited()
    choose(editor, "Age")
    assert editor._preview["effect"] == "replaces 7 splits, 1 by hand"
    assert "removed 1 split set by hand" in send(editor, "prune")


def changed(column, value):
    X = TRAIN[0].copy()
    X.loc[X.index[-1], column] = value
    return X, TRAIN[1]


@pytest.mark.parametrize(
    "rows",
    [
        tuple(pd.concat(parts) for parts in zip(TRAIN, TEST, strict=True)),
        (TRAIN[0], TRAIN[1].to_numpy()[::-1]),
        (TRAIN[0][::-1], TRAIN[1][::-1]),
        changed("Amount", 1),
        changed("Job", "retired"),
    ],
    ids=["whole table", "other y", "other order", "other number", "other level"],
)
def test_the_code_refuses_other_rows(rows):
    with pytest.raises(ValueError, match="would build another tree"):
        exec(edited().code, names := dict(zip("Xy", rows, strict=True)))
    assert "tree" not in names


def test_the_code_refuses_other_weights():
    weights = TRAIN[0]["Amount"]
    code = tj.editor(tj.DecisionTreeClassifier(), *TRAIN, sample_weight=weights).code
    with pytest.raises(ValueError, match="would build another tree"):
        exec(code, {"X": TRAIN[0], "y": TRAIN[1], "sample_weight": weights + 1})


def test_the_code_takes_the_same_rows_in_another_form():
    X = pd.read_csv(io.StringIO(TRAIN[0].to_csv(index=False)))
    assert_code_rebuilds(edited(), X, pd.Series(TRAIN[1].tolist(), name="Status"))
    values = np.random.default_rng(0).integers(3, size=(50, 4)) / 7
    editor = tj.editor(tj.DecisionTreeRegressor(max_depth=2), values, values[:, 0])
    send(editor, "grow")
    assert_code_rebuilds(editor, csr_array(values), values[:, 0])


@pytest.mark.parametrize("column", ["Income", "Assets", "Home"])
def test_choosing_a_side_for_gaps_keeps_the_split_in_view(column):
    editor = open_editor()
    choose(editor, column)
    before, key = editor._preview, "codes" if column == "Home" else "text"
    for side in "right", "left":
        send(editor, "try", missing=side)
        assert (editor._preview[key], editor._preview["missing"]) == (before[key], side)
    send(editor, "split")
    assert "by_hand='column'" in editor.code  # it was not typed, so rounding may move it
    assert_code_rebuilds(editor, *TRAIN)


def test_a_typed_threshold_stays_through_sides_choosing_and_rounding():
    editor = open_editor()
    choose(editor, "Income")
    best = editor._preview["text"]
    send(editor, "try", text="101.5")
    send(editor, "try", missing="right")
    send(editor, "split")
    send(editor, "grow", levels=1)
    send(editor, "round")
    choose(editor, "Income")
    assert (editor._preview["text"], editor._preview["missing"]) == ("101.5", "right")
    assert send(editor, "split") == "The node already has that split."
    assert editor.tree.get_n_leaves() == 4
    send(editor, "best")
    assert editor._preview["text"] == best
