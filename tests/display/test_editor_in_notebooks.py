"""The editor in real notebooks and browsers, from the first click to a restart."""

import json

import pytest
from playwright.sync_api import expect

import treejit as tj
from tests.display.browser import (
    BROWSERS,
    browser_page,
    jupyter,
    marimo,
    open_notebook,
    restart_kernel,
    run_command,
    wait_for_kernel,
)

pytestmark = [pytest.mark.ci_only, pytest.mark.slow]

LAPTOP = 1366, 768
MARKUP = '<img src="x" onerror="document.title=1">'
DATA = f"""
import treejit as tj
X, y = tj.datasets.load_penguins()
X = X.rename(columns={{"island": {MARKUP!r}}}).replace("Dream", {MARKUP!r})
X, y, held_out = X[::2], y[::2], (X[1::2], y[1::2])
"""
CELLS = [
    DATA + "editor = tj.editor(tj.DecisionTreeClassifier(), X, y, held_out)\neditor",
    "print(editor.tree.to_text())",
]


@pytest.mark.parametrize("browser", BROWSERS)
@pytest.mark.parametrize("application", ["lab", "notebook"])
def test_in_jupyter(application, browser, tmp_path):
    with jupyter(tmp_path, CELLS, application) as address, browser_page(browser, *LAPTOP) as page:
        open_notebook(page, address)
        run_command(page, "notebook:run-cell-and-select-next")
        editor = page.locator(".treejit-editor")
        expect(editor.locator(".tj-scores")).to_contain_text("1 leaf")
        expect(page.locator("img[alt^='A tree']")).to_be_hidden()
        split_by_dragging(page, editor)
        save_by_keyboard(page, editor, tmp_path, "2 leaves")
        page.reload()
        wait_for_kernel(page)
        split_by_ticking(page, editor)
        grow_and_undo_by_keyboard(page, editor)
        expect(page.locator(".jp-Cell")).to_have_count(len(CELLS))
        tree = tree_of_code(editor)
        size = f"{tree.get_n_leaves()} leaves"
        save_by_keyboard(page, editor, tmp_path, size)
        assert_dead_after_restart(page, editor)
        run_command(page, "notebook:run-all-cells")
        take_up(editor, size)
        assert tree_of_code(editor).to_text() == tree.to_text()
        assert_kernel_has(page, tree)
        if application == "lab":
            assert_themes_and_widths(page, editor)
        assert_saved_notebook_shows(page, size)


@pytest.mark.parametrize("browser", BROWSERS)
def test_in_marimo(browser, tmp_path):
    with marimo(tmp_path, CELLS[0]) as address, browser_page(browser, *LAPTOP) as page:
        page.goto(address)
        editor = page.locator(".treejit-editor")
        split_by_dragging(page, editor)
        split_by_ticking(page, editor)
        grow_and_undo_by_keyboard(page, editor)
        expect(page.locator(".marimo-cell")).to_have_count(1)
        tree = tree_of_code(editor)
        page.locator(".cm-content").first.press("Control+Enter")
        take_up(editor, f"{tree.get_n_leaves()} leaves")
        assert tree_of_code(editor).to_text() == tree.to_text()


def button(editor, name):
    return editor.get_by_role("button", name=name, exact=True)


def split_by_dragging(page, editor):
    editor.get_by_label("Search columns").fill("MASS")
    expect(editor.locator(".tj-line")).to_have_count(1)
    editor.get_by_role("button", name="body_mass_g").click()
    threshold, preview = editor.get_by_label("Threshold"), editor.locator(".tj-preview")
    expect(preview).to_contain_text("body_mass_g <=")
    assert_all_in_one_view(editor)
    best = threshold.input_value()
    editor.locator(".tj-gaps select").select_option("right")
    expect(preview).to_contain_text(f"body_mass_g > {best} or missing")
    threshold.fill("99999")
    threshold.press("Enter")
    expect(preview).to_contain_text("leaves its right side empty")
    box = editor.get_by_role("slider").bounding_box()
    page.mouse.move(box["x"] + 0.8 * box["width"], box["y"] + 50)
    page.mouse.down()
    page.mouse.move(box["x"] + 0.4 * box["width"], box["y"] + 50, steps=12)
    page.mouse.up()
    expect(editor).to_have_attribute("aria-busy", "false")
    dragged = threshold.input_value()
    assert 3_800 < float(dragged) < 4_400
    expect(preview).to_contain_text(f"body_mass_g <= {dragged}")
    button(editor, "Split").click()
    expect(editor.locator(".tj-tree")).to_contain_text(f"> {dragged}")
    editor.get_by_label("Search columns").clear()


def assert_all_in_one_view(editor):
    editor.evaluate("x => x.scrollIntoView({block: 'center'})")
    tree, chart = editor.locator(".tj-tree"), editor.locator(".tj-chart")
    for part in tree, chart, button(editor, "Split"), button(editor, "Undo"):
        expect(part).to_be_in_viewport(ratio=0.99)
    assert tree.bounding_box()["height"] > 380


def split_by_ticking(page, editor):
    editor.get_by_role("treeitem", name="Node 1,").click()
    expect(editor.locator(".tj-about")).to_contain_text("Leaf 1")
    editor.get_by_role("button", name=MARKUP).click()
    editor.get_by_role("checkbox", name="Torgersen").check()
    expect(editor.locator(".tj-children tbody tr").first).to_contain_text("Torgersen}")
    button(editor, "Split").click()
    expect(editor.locator(".tj-scores")).to_contain_text("3 leaves")
    expect(editor.locator(".tj-tree")).to_contain_text("<img")
    assert not page.locator("img[src='x']").count()


def grow_and_undo_by_keyboard(page, editor):
    editor.get_by_label("Grow with flipper_length_mm").uncheck()
    editor.get_by_role("treeitem", name="Node 1,").click()
    for key, node in ("ArrowDown", "Leaf 3"), ("ArrowUp", "Node 1"), ("End", "Leaf 2"):
        page.keyboard.press(key)
        expect(editor.locator(".tj-about")).to_contain_text(node)
    for key in "d", "d", "b":  # which would delete the cell or add one, were the notebook listening
        page.keyboard.press(key)
    for key in "Tab", "Tab", "Enter":
        page.keyboard.press(key)
    expect(editor.locator(".tj-scores")).to_contain_text("depth 3")
    page.keyboard.press("Control+z")
    expect(editor.locator(".tj-scores")).to_contain_text("3 leaves")
    page.keyboard.press("Control+Shift+z")
    expect(editor.locator(".tj-scores")).to_contain_text("depth 3")


def tree_of_code(editor):
    editor.get_by_text("Code that rebuilds").click()
    button(editor, "Copy").click()
    expect(button(editor, "Copied")).to_be_visible()
    code = editor.get_by_label("Code", exact=True).text_content()
    assert "exclude=['flipper_length_mm']" in code
    editor.get_by_text("Code that rebuilds").click()
    exec(DATA + code, names := {})
    assert isinstance(names["tree"], tj.DecisionTreeClassifier)
    return names["tree"]


def save_by_keyboard(page, editor, folder, size):
    """The notebook's own keys work inside the editor, and its file then holds the last tree."""
    file = folder / "test.ipynb"
    before = file.read_text()
    editor.get_by_role("treeitem").first.press("Control+s")
    page.wait_for_function("!jupyterapp.shell.currentWidget.context.model.dirty", polling=100)
    assert file.read_text() != before
    copy = json.loads(file.read_text())["cells"][0]["outputs"][-1]["data"]
    assert f"172 rows · {size}" in "".join(copy["text/html"])
    assert "".join(copy["text/plain"]) == editor.get_by_label("Code", exact=True).text_content()


def assert_dead_after_restart(page, editor):
    restart_kernel(page)
    expect(editor.get_by_role("alert")).to_contain_text("Run its cell again")
    for name in "Undo", "Grow from here", "Round thresholds":
        expect(button(editor, name)).to_be_disabled()
    assert "tree.grow(" in editor.get_by_label("Code", exact=True).text_content()


def take_up(editor, size):
    expect(editor.locator(".tj-offer")).to_contain_text(size)
    expect(editor.locator(".tj-scores")).to_contain_text("1 leaf")
    button(editor, "Take it up").click()
    expect(editor.locator(".tj-scores")).to_contain_text(size)
    expect(editor.locator(".tj-offer")).to_be_hidden()


def assert_kernel_has(page, tree):
    page.evaluate("jupyterapp.shell.currentWidget.content.activeCellIndex = 1")
    run_command(page, "notebook:run-cell")
    expect(page.locator(".jp-Cell").nth(1)).to_contain_text(tree.to_text())


def assert_themes_and_widths(page, editor):
    frame = editor.locator(".tj-frame")
    expect(frame).to_have_css("background-color", "rgb(255, 255, 255)")
    run_command(page, "apputils:change-theme", theme="JupyterLab Dark")
    expect(frame).to_have_css("background-color", "rgb(27, 31, 36)")
    run_command(page, "application:toggle-left-area")
    page.set_viewport_size({"width": 520, "height": 900})
    page.wait_for_function("document.querySelector('.tj-sheet').clientWidth < 420", polling=100)
    for part in frame, editor.locator(".tj-tree"):
        assert part.evaluate("x => x.scrollWidth <= x.clientWidth")
    page.set_viewport_size({"width": 390, "height": 900})
    editor.get_by_label("Search columns").fill("MASS")
    editor.get_by_role("button", name="body_mass_g").click()
    expect(editor.locator(".tj-preview")).to_contain_text("body_mass_g <=")
    assert editor.locator(".tj-preview").evaluate("x => x.scrollWidth <= x.clientWidth")
    page.set_viewport_size({"width": LAPTOP[0], "height": LAPTOP[1]})
    expect(frame).to_have_css("print-color-adjust", "exact")


def assert_saved_notebook_shows(page, size):
    run_command(page, "docmanager:save")
    run_command(page, "notebook:shutdown-kernel")
    expect(page.locator(".treejit-editor").get_by_role("alert")).to_be_visible()
    page.reload()
    picture = page.locator("img[alt^='A tree']")
    expect(picture).to_be_visible()
    assert size in picture.get_attribute("alt")
    assert not page.locator(".treejit-editor").count()
