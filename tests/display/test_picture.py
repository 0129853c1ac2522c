import base64
import html
import pickle
import re
from dataclasses import replace
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import treejit as tj
from tests.display.fonts import real_width
from tests.problems import awkward_table, credit_split, fit, frame
from treejit.display.picture import Picture
from treejit.display.typography import shorten, wrap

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


def tags_of(page):
    tags = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, _: tags.append(tag)
    parser.feed(page)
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
    picture = tree.prune(n_leaves=n_leaves).plot(row=X.iloc[[1]])
    assert_nothing_overlaps(picture)
    assert_nothing_overlaps(narrowed(picture, 340), 360)


def narrowed(picture, width):
    return Picture(replace(picture._scene, width=width), "outline")


def assert_nothing_overlaps(picture, width=760):
    texts = texts_of(picture)
    for i, (left, right, y, text) in enumerate(texts):
        assert 0 <= left < right <= width, text
        for other in texts[:i]:
            assert abs(y - other[2]) >= 12 or right <= other[0] or other[1] <= left, (text, other)


@pytest.mark.parametrize("layout", ["diagram", "outline"])
@pytest.mark.parametrize("n_classes", [0, 2, 5])
def test_titles_names_and_held_out_rows(layout, n_classes):
    X, y = awkward_table(), np.random.default_rng(0).integers(0, n_classes or 10**6, 400)
    kind = tj.DecisionTreeClassifier if n_classes else tj.DecisionTreeRegressor
    tree = kind(max_leaf_nodes=8, min_samples_leaf=25).fit(X[:300], y[:300])
    names = dict.fromkeys(X, "Column") | {"y": "Outcome"}
    picture = tree.plot(layout=layout, title="Who & why", names=names, held_out=(X[300:], y[300:]))
    assert_nothing_overlaps(picture)
    assert words_of(picture).startswith("Who & why\nOutcome")
    assert "Column" in words_of(picture)
    rules, found = tree.rules(X[300:], y[300:]), picture._scene.held_out
    expected = rules["held_out_rate" if n_classes else "held_out_mean"]
    np.testing.assert_allclose(found.values[rules.index], expected)
    assert (found.n_rows[0], *found.n_rows[rules.index]) == (100, *rules["held_out_n"])
    assert picture._scene.tested(rules.index[0])[1] in words_of(picture)


def test_text_and_picture_give_the_same_rate_in_the_same_words():
    X, y = frame(np.arange(50) // 25), pd.Series([1] * 3 + [0] * 22 + [1] * 25, name="late")
    tree = fit(X, y)
    assert "25 rows → 0 (12% with late = 1)" in tree.to_text()
    assert {"Share with late = 1:", "12%"} <= set(words_of(tree.plot()).splitlines())


def test_the_rules_under_a_picture_are_whole():
    X = frame([f"level {i}" for i in range(300)] * 4)
    tree = fit(X, np.arange(1_200) % 2, max_depth=1)
    assert all(rule in tree.plot()._repr_html_() for rule in tree.rules()["rule"])


@pytest.mark.parametrize("layout", ["diagram", "outline"])
def test_a_time_on_a_rows_path_is_whole(layout):
    X = frame(pd.date_range("2024-03-01 18:30:15", periods=64, freq="D"))
    picture = fit(X, np.arange(64) // 8).plot(row=X[:1], layout=layout)
    assert "…" not in words_of(picture)
    assert "2024-03-01 18:30:15" in words_of(picture).replace("\n", " ")


def test_a_soft_trees_row_shows_the_blend_that_predicts(penguins):
    X, y = penguins
    tree = tj.SoftTreeClassifier(max_depth=2, max_iter=3, random_state=0).fit(X, y)
    row = X[tree.predict(X) != tree.set_params(routing="best_path").predict(X)][:1]
    shown = words_of(tree.set_params(routing="average").plot(row=row))
    assert f"prediction is {tree.predict(row)[0]} ({tree.predict_proba(row).max():.0%})" in shown
    assert sum(map(float, re.findall(r"blend ([\d.]+)%", shown))) == pytest.approx(100, abs=2)


def test_tables_show_their_text_whole(penguins):
    X, y = penguins[0].add_prefix("the $ measured and recorded value of the $ bird's "), penguins[1]
    tree, options = fit(X, y, max_depth=3), pd.get_option("display.max_colwidth")
    for table, name in (tree.rules(), "rule"), (tree.explain(X[:1]), "condition"):
        part = table[[name]].tail(1)
        assert part[name].item() in repr(part)
        assert html.escape(part[name].item(), False) in part._repr_html_()
        assert "tex2jax_ignore" in part._repr_html_()
        assert type(pickle.loads(pickle.dumps(table))) is pd.DataFrame
    assert pd.get_option("display.max_colwidth") == options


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
        "ul",
        "li",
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
    picture = fit(*penguins).plot(max_leaves=3, layout="outline")
    for suffix, start in {
        "svg": b"<svg",
        "PNG": b"\x89PNG",
        "pdf": b"%PDF",
        "html": b"<!doctype",
    }.items():
        picture.save(path := tmp_path / f"tree.{suffix}")
        assert path.read_bytes().startswith(start)
    assert path.read_text("utf-8").count("<details open>") == 2 * 2  # for both widths
    with pytest.raises(ValueError, match=".svg, .png, .pdf or .html"):
        picture.save(tmp_path / "tree.jpg")


def test_a_picture_prints_on_any_console(penguins, estimator):
    X, y = penguins[0], penguins[1].factorize()[0]
    tree = getattr(estimator.fit(X, y), "estimators_", [estimator])[0]
    assert repr(tree.plot(max_leaves=3)).isascii()


@pytest.mark.parametrize(
    "bad",
    [
        {"node": 99},
        {"layout": "round"},
        {"max_leaves": 0},
        {"row": 3},
        {"names": {"Sex": ""}},
        {"held_out": 3},
    ],
)
def test_bad_arguments(penguins, bad):
    with pytest.raises(ValueError, match=f"(?i){next(iter(bad))}"):
        fit(*penguins, max_depth=1).plot(**bad)


@pytest.mark.parametrize("layout", ["diagram", "outline"])
def test_a_rows_time_is_shown_whole_beside_held_out_rates(layout):
    X = pd.DataFrame({"when": pd.date_range("2020-01-01 09:30", periods=90, freq="7h", tz="UTC")})
    y = np.arange(90) // 30
    picture = fit(X, y).plot(row=X[:1], layout=layout, held_out=(X, y))
    assert "2020-01-01 09:30:00+00:00" in words_of(picture)


def listed_rules(page):
    items = [html.unescape(x) for x in re.findall("<li>(.*?)(?: <span.*?)?</li>", page)]
    return [re.fullmatch(r"\[(\d+)] (\S+) .*? rows?: (.*)", item).groups() for item in items]


def test_the_rules_of_a_folded_picture_are_those_of_the_model(tmp_path):
    X, y = credit_split()[0]
    tree = fit(X, y, min_samples_leaf=40, costs={("bad", "good"): 5})
    rules = tree.rules()
    assert len(rules) > 40 and (rules["prediction"][tree.apply(X)] == tree.predict(X)).all()
    expected = list(zip(rules.index.astype(str), rules["prediction"], rules["rule"], strict=True))
    tree.plot().save(tmp_path / "tree.html")
    for page in tree._repr_html_(), (tmp_path / "tree.html").read_text("utf-8"):
        assert listed_rules(page) == expected
    under = [x for x in expected if 2 in tree._model.tree.path_to(int(x[0]))]
    assert listed_rules(tree.plot(node=2, max_leaves=2)._repr_html_()) == under


def test_rules_that_are_too_many_for_a_notebook_are_marked_as_folded():
    tree = fit(*credit_split()[0])
    page, rules = tree.plot()._repr_html_(), tree.rules()
    assert len(rules) > 250 and "too many rules to list" in page
    for node, prediction, _ in listed_rules(page):
        assert prediction == rules["prediction"].get(int(node), "+")


@pytest.mark.parametrize("width", [720, 480, 340])
def test_conditions_are_wrapped_and_never_cut(width):
    train, test = credit_split()
    tree = fit(*train, max_leaf_nodes=14, class_weight="balanced")
    picture = narrowed(tree.plot(held_out=test), width)
    assert_nothing_overlaps(picture, width + 20)
    texts, scene = texts_of(picture), picture._scene
    for node in scene.nodes[1:]:
        _, top, _, height = picture._drawing.areas[node]
        own = [x for x in texts if top < x[2] <= top + height]
        shown = " ".join(text for left, *_, text in own if left == min(x[0] for x in own))
        assert shown.startswith(scene.described(node).replace("<=", "≤"))


def test_a_long_threshold_is_whole_in_a_crowded_diagram():
    X = frame(1_234_567_890.123 + np.arange(64) / 1_000)
    tree = fit(X, np.arange(64) // 8)
    picture = tree.plot(layout="diagram")
    assert set(re.findall(r"\d+\.\d+", tree.to_text())) <= set(words_of(picture).split())
    assert_nothing_overlaps(picture, 1_200)


@pytest.mark.parametrize("width", range(20, 200, 15))
def test_fitting_text_keeps_each_number_whole_or_leaves_it_out(width):
    text = "Income_in_2024≤109.5 or (-1,234.5e-07, 2013-05-01]"
    numbers = {"2024", "109.5", "-1,234.5e-07", "2013-05-01"}
    pattern = r"-?\d(?:[\d.,e-]*\d)?"
    assert set(re.findall(pattern, "\n".join(wrap(text, width, 50)))) == numbers
    assert set(re.findall(pattern, shorten(text, width))) <= numbers


@pytest.mark.parametrize("kind", [tj.DecisionTreeClassifier, tj.SoftTreeClassifier])
@pytest.mark.parametrize("layout", ["diagram", "outline"])
def test_training_rows_are_not_drawn_as_held_out(kind, layout, penguins):
    X, y = penguins
    tree = kind(max_depth=2).fit(X[::2], y[::2], sample_weight=X["year"][::2] - 2_000)
    shown = words_of(tree.plot(layout=layout, held_out=(X[::4], y[::4])))
    assert "The given rows are training rows" in shown and "held out" not in shown.lower()
    assert "by sample_weight" in shown
    assert "held out" in words_of(tree.plot(layout=layout, held_out=(X[1::2], y[1::2])))
