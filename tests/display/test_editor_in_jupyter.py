"""The editor in JupyterLab, from the first click to reading the saved notebook."""

import json

import pytest
from playwright.sync_api import expect

import treejit as tj
from tests.display.browser import chromium, jupyter_lab, open_notebook, run_command

pytestmark = pytest.mark.slow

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


def test_editing_by_mouse_and_keyboard(tmp_path):
    window = {
        "viewport": {"width": 1400, "height": 1400},
        "permissions": ["clipboard-read", "clipboard-write"],
    }
    with jupyter_lab(tmp_path, CELLS) as address, chromium(**window) as page:
        open_notebook(page, address)
        run_command(page, "notebook:run-cell-and-select-next")
        editor = page.locator(".treejit-editor")
        expect(editor.locator(".tj-scores")).to_contain_text("1 leaf")
        expect(page.locator("img[alt^='A tree']")).to_be_hidden()
        split_by_dragging(page, editor)
        split_by_ticking(page, editor)
        grow_and_undo_by_keyboard(page, editor)
        text = run_copied_code(page, editor)
        run_command(page, "notebook:run-all-below")
        assert_themes_and_widths(page, editor)
        assert_saved_notebook_shows(page, tmp_path, text)


def press(editor, name):
    editor.get_by_role("button", name=name, exact=True).click()


def split_by_dragging(page, editor):
    editor.get_by_label("Search columns").fill("MASS")
    expect(editor.locator(".tj-line")).to_have_count(1)
    editor.get_by_role("button", name="body_mass_g").click()
    threshold, preview = editor.get_by_label("Threshold"), editor.locator(".tj-preview")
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
    press(editor, "Split")
    expect(editor.locator(".tj-tree")).to_contain_text(f"> {dragged}")
    editor.get_by_label("Search columns").clear()


def split_by_ticking(page, editor):
    editor.get_by_role("treeitem", name="Node 1,").click()
    expect(editor.locator(".tj-about")).to_contain_text("Leaf 1")
    editor.get_by_role("button", name=MARKUP).click()
    editor.get_by_role("checkbox", name="Torgersen").check()
    expect(editor.locator(".tj-children tbody tr").first).to_contain_text("Torgersen}")
    press(editor, "Split")
    expect(editor.locator(".tj-scores")).to_contain_text("3 leaves")
    expect(editor.locator(".tj-tree")).to_contain_text("<img")
    assert not page.locator("img[src='x']").count()


def grow_and_undo_by_keyboard(page, editor):
    editor.get_by_label("Grow with flipper_length_mm").uncheck()
    editor.get_by_role("treeitem", name="Node 1,").focus()
    page.keyboard.press("End")
    expect(editor.locator(".tj-about")).to_contain_text("Leaf 2")
    for key in "Tab", "Tab", "Enter":
        page.keyboard.press(key)
    expect(editor.locator(".tj-scores")).to_contain_text("depth 3")
    page.keyboard.press("Control+z")
    expect(editor.locator(".tj-scores")).to_contain_text("3 leaves")
    page.keyboard.press("Control+Shift+z")
    expect(editor.locator(".tj-scores")).to_contain_text("depth 3")
    page.keyboard.press("b")  # which would add a cell, were JupyterLab listening
    expect(page.locator(".jp-Cell")).to_have_count(len(CELLS))


def run_copied_code(page, editor):
    editor.get_by_text("Code that rebuilds").click()
    press(editor, "Copy")
    expect(editor.get_by_role("button", name="Copied")).to_be_visible()
    code = page.evaluate("navigator.clipboard.readText()")
    assert "exclude=['flipper_length_mm']" in code
    exec(DATA + code, names := {})
    assert isinstance(names["tree"], tj.DecisionTreeClassifier)
    page.locator(".jp-InputPrompt").last.click()
    return names["tree"].to_text()


def assert_themes_and_widths(page, editor):
    frame = editor.locator(".tj-frame")
    expect(frame).to_have_css("background-color", "rgb(255, 255, 255)")
    run_command(page, "apputils:change-theme", theme="JupyterLab Dark")
    expect(frame).to_have_css("background-color", "rgb(27, 31, 36)")
    run_command(page, "application:toggle-left-area")
    page.set_viewport_size({"width": 480, "height": 1400})
    page.wait_for_function("document.querySelector('.tj-frame').clientWidth < 480")
    assert frame.evaluate("x => x.scrollWidth <= x.clientWidth")
    assert editor.locator(".tj-tree").evaluate("x => x.scrollWidth >= 720")
    page.set_viewport_size({"width": 1400, "height": 1400})


def assert_saved_notebook_shows(page, folder, text):
    expect(page.locator(".jp-Cell").last).to_contain_text("[0] species")
    run_command(page, "docmanager:save")
    (printed,) = json.loads((folder / "test.ipynb").read_text())["cells"][1]["outputs"]
    assert "".join(printed["text"]) == text + "\n"
    run_command(page, "notebook:shutdown-kernel")
    page.reload()
    picture = page.locator("img[alt^='A tree']")
    expect(picture).to_be_visible()
    assert f"{text.count('→')} leaves" in picture.get_attribute("alt")
    assert not page.locator(".treejit-editor").count()
