"""Saved pictures and reports in real browsers: on a desk and a phone, in the dark, and in print."""

import re
import subprocess

import pytest
from playwright.sync_api import expect

import treejit as tj
from tests.display.browser import BROWSERS, browser_page
from tests.problems import credit_split
from tests.programs import find_program, skipped_if_not_installed

pytestmark = [pytest.mark.ci_only, pytest.mark.slow]

SMALLEST_TEXT = """() => Math.min(...[...document.querySelectorAll("p, td, li, text")]
    .filter(x => x.checkVisibility())
    .map(x => parseFloat(getComputedStyle(x).fontSize) * (x.getScreenCTM?.()?.a ?? 1)))"""
TEXT_OUT_OF_VIEW = """() => [...document.querySelectorAll("td, th, li, text, img")]
    .filter(x => x.checkVisibility() && x.getBoundingClientRect().right > innerWidth + 1)
    .map(x => x.textContent)"""


@pytest.fixture(scope="module")
def tree():
    tree = tj.DecisionTreeClassifier(min_samples_leaf=60, costs={("bad", "good"): 5})
    train = credit_split()[0]
    return tree.split_node(*train, on="Age", at=25).grow(*train)


@pytest.fixture(scope="module")
def pages(tree, tmp_path_factory):
    folder, (train, test) = tmp_path_factory.mktemp("pages"), credit_split()
    balanced = tj.DecisionTreeClassifier(max_leaf_nodes=30, class_weight="balanced")
    forest = tj.RandomForestClassifier(5, max_depth=4, costs={("bad", "good"): 5}, random_state=0)
    shown = {
        "outline": tree.plot(title="Loans"),
        "diagram": tree.plot(max_leaves=5),
        "report": balanced.fit(*train).report(*test),
        "forest": forest.fit(*train).report(*test, sample_weight=test[0]["Amount"]),
    }
    for name, page in shown.items():
        page.save(folder / f"{name}.html")
    return {name: (folder / f"{name}.html").as_uri() for name in shown}


@pytest.mark.parametrize("browser", BROWSERS)
def test_on_a_phone_in_the_dark_all_is_in_view_and_nothing_is_shrunk(browser, pages):
    with browser_page(browser, 390, 700, is_dark=True) as page:
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        for address in pages.values():
            page.goto(address)
            assert page.evaluate(TEXT_OUT_OF_VIEW) == []
            assert page.evaluate(SMALLEST_TEXT) >= 11.99
            expect(page.locator("body")).to_have_css("background-color", "rgb(27, 31, 36)")
        assert all(url.startswith(("file:", "data:")) for url in requests)


@pytest.mark.parametrize("browser", BROWSERS)
def test_an_outline_marks_what_is_folded_and_prints_whole(browser, tree, pages, tmp_path):
    with skipped_if_not_installed():
        pdftotext = find_program("pdftotext")
    with browser_page(browser, 1366, 768) as page:
        page.goto(pages["outline"])
        assert page.title() == "Loans"
        expect(page.get_by_text("set by hand").first).to_be_visible()
        marks = page.locator(".folded:visible").all_inner_texts()
        n_folded = sum(int(re.match(r"\+ (\d+) leaves", mark)[1]) for mark in marks)
        n_shown = page.locator(
            ".on-wide text:visible", has_text=re.compile("^→ (bad|good)$")
        ).count()
        assert n_folded and n_folded + n_shown == tree.get_n_leaves()
        page.locator("summary").first.press("Enter")
        expect(page.locator(".folded:visible")).to_have_count(1)
        page.pdf(path=tmp_path / "printed.pdf")
    command = [pdftotext, "-layout", tmp_path / "printed.pdf", "-"]
    printed = subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stdout
    assert len(re.findall("→ ?(?:bad|good)", printed)) == tree.get_n_leaves()
    assert "folded" not in printed
