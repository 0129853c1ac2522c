import base64
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import treejit as tj
from tests.display.fonts import real_width
from tests.problems import awkward_table, fit

SVG = "{http://www.w3.org/2000/svg}"


def texts_of(picture):
    """Each line of text in a picture, as (left, right, middle height, text)."""
    found = []
    for line in ElementTree.fromstring(picture.to_svg()).iter(f"{SVG}text"):
        width = sum(real_width(span.text, " b" in span.get("class")) for span in line)
        back = {"start": 0, "middle": 0.5, "end": 1}[line.get("text-anchor")]
        left, text = float(line.get("x")) - back * width, "".join(line.itertext())
        found += [(left, left + width, float(line.get("y")), text)] * bool(text.strip())
    return found


def words_of(picture):
    return "\n".join(text for *_, text in texts_of(picture))


def tags_of(html):
    tags = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, _: tags.append(tag)
    parser.feed(html)
    return tags


def test_a_small_tree_is_a_diagram_with_both_conditions(penguins):
    shown = words_of(fit(*penguins, max_leaf_nodes=3).plot())
    for part in (
        "species · 344 rows · 3 leaves · max_leaf_nodes=3",
        "≤ 206.5 or missing",
        "> 206.5",
    ):
        assert part in shown
    assert {"Adelie", "Chinstrap", "Gentoo", "#2"} <= set(shown.split())


def test_a_large_tree_folds_and_drills_in(diamonds):
    tree = tj.DecisionTreeRegressor(max_leaf_nodes=500).fit(*diamonds)
    shown = words_of(tree.plot())
    folded = [int(n) for n in re.findall(r"\+ (\d+) leaves", shown)]
    assert sum(folded) + 16 - len(folded) == 500
    assert "Under node 2: carat > 0.995" in words_of(tree.plot(node=2))


def test_a_row_shows_its_values_and_leaf(penguins):
    tree, row = fit(*penguins, max_depth=2), penguins[0].iloc[[0]]
    for given in (row, row.iloc[0], row.iloc[0].to_dict()):
        shown = words_of(tree.plot(row=given))
        assert "this row: 181" in shown
        assert f"ends in leaf {tree.apply(row)[0]}," in shown


@pytest.mark.parametrize(
    "n_classes, options",
    [
        (0, {}),
        (2, {}),
        (26, {}),
        (0, {"monotonic_cst": [1] * 4 + [0] * 9}),
        (2, {"class_weight": "balanced", "monotonic_cst": [1] * 4 + [0] * 9}),
        (26, {"class_weight": "balanced"}),
    ],
)
@pytest.mark.parametrize("n_leaves", [1, 3, 8, 30])
@pytest.mark.parametrize("stretch", [1, 12])
def test_no_text_overlaps_or_is_cut_off(n_classes, options, n_leaves, stretch):
    X = awkward_table().rename(columns=lambda name: name * stretch + "列" * stretch)
    y = np.random.default_rng(0).integers(0, n_classes or 10**9, len(X))
    kind = tj.DecisionTreeClassifier if n_classes else tj.DecisionTreeRegressor
    tree = kind(**options).fit(X, [f"class {k}" * stretch for k in y] if n_classes else y)
    texts = texts_of(tree.prune(n_leaves=n_leaves).plot(row=X.iloc[[1]]))
    for i, (left, right, y, text) in enumerate(texts):
        assert 0 <= left < right <= 760, text
        for other in texts[:i]:
            assert abs(y - other[2]) >= 12 or right <= other[0] or other[1] <= left, (text, other)


def test_users_text_stays_text(tmp_path):
    name = '<script>alert("x")</script>&$a$'
    X = pd.DataFrame({name: ["<i>", "<i>", "]]>\x00", "]]>\x00"]})
    picture = fit(X, pd.Series(["<u>", "<u>", "b", "b"], name="</title><hr>")).plot()
    assert name in words_of(picture)
    assert set(tags_of(picture._repr_html_())) == {
        "div",
        "img",
        "details",
        "summary",
        "pre",
        "span",
    }
    picture.save(tmp_path / "tree.html")
    assert not {"script", "i", "u", "hr"} & set(
        tags_of((tmp_path / "tree.html").read_text("utf-8"))
    )


def test_a_fitted_tree_displays_itself(penguins):
    tree = fit(*penguins, max_depth=2)
    bundle = tree._repr_mimebundle_()
    image = base64.b64decode(re.search(r"base64,([^\"]+)", bundle["text/html"])[1])
    assert image.decode() == tree.plot().to_svg()
    assert "flipper_length_mm <= 206.5" in bundle["text/plain"]
    assert "A tree for" not in tj.DecisionTreeClassifier()._repr_html_()


def test_huge_and_deep_trees_stay_small(deep_tree, tmp_path):
    rng = np.random.default_rng(0)
    huge = tj.DecisionTreeRegressor().fit(rng.random((100_000, 2)), rng.random(100_000))
    assert huge.get_n_leaves() == 100_000
    for picture in (huge.plot(), deep_tree.plot(row={"x": 5_000}), deep_tree.plot(node=9_001)):
        assert sum(len(x.encode()) for x in picture._repr_mimebundle_().values()) < 150_000
    deep_tree.plot().save(tmp_path / "deep.html")


def test_saving(penguins, tmp_path):
    picture = fit(*penguins).plot(max_leaves=3)
    for suffix, start in {"svg": b"<svg", "PNG": b"\x89PNG", "html": b"<!doctype"}.items():
        picture.save(path := tmp_path / f"tree.{suffix}")
        assert path.read_bytes().startswith(start)
    assert path.read_text("utf-8").count("<details open>") == 2
    with pytest.raises(ValueError, match=".svg, .png or .html"):
        picture.save(tmp_path / "tree.jpg")


def test_a_picture_prints_on_any_console(penguins, estimator):
    X, y = penguins[0], penguins[1].factorize()[0]
    tree = getattr(estimator.fit(X, y), "estimators_", [estimator])[0]
    assert repr(tree.plot(max_leaves=3)).isascii()


@pytest.mark.parametrize("bad", [{"node": 99}, {"layout": "round"}, {"max_leaves": 0}, {"row": 3}])
def test_bad_arguments(penguins, bad):
    with pytest.raises(ValueError, match=f"(?i){next(iter(bad))}"):
        fit(*penguins, max_depth=1).plot(**bad)
