import datetime
import decimal
import json
import pickle
import warnings
import zipfile
from pathlib import Path
from unittest.mock import Mock

import joblib
import numpy as np
import pandas as pd
import pytest

import treejit as tj
from tests.problems import answers, awkward_table, fit, frame
from tests.saved.make import saved_problem, with_raw_columns

SAVED = Path(__file__).parents[1] / "saved"


def members_of(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def write_members(path, members):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.tj"


def test_every_way_of_storing_keeps_the_model(estimator, path):
    X = awkward_table(120)
    estimator.fit(X, np.arange(len(X)) % 3).save(path)
    joblib.dump(estimator, path.with_suffix(".joblib"))
    copies = tj.load(path), joblib.load(path.with_suffix(".joblib"))
    for copy in (*copies, pickle.loads(pickle.dumps(estimator))):
        assert type(copy) is type(estimator)
        assert copy.get_params() == estimator.get_params()
        assert list(copy.feature_names_in_) == list(X)
        np.testing.assert_array_equal(answers(copy, X), answers(estimator, X))
        np.testing.assert_array_equal(copy.feature_importances_, estimator.feature_importances_)


@pytest.mark.parametrize(
    "values",
    [
        ["a", "b\n'\"\\"],
        [False, True],
        [1, 10**30],
        [0.5, np.inf],
        [b"a", b"\xff"],
        [("a", 1), ("a", 2)],
        [decimal.Decimal("0.1"), decimal.Decimal("0.2")],
        [datetime.date(2020, 1, 1), datetime.date(2021, 1, 1)],
        [datetime.time(1), datetime.time(2)],
        list(pd.date_range("2020", periods=2)),
        list(pd.date_range("2020", periods=2, tz="Asia/Tokyo")),
        list(pd.to_timedelta([1, 2], "h")),
        list(pd.period_range("2020", periods=2, freq="M")),
        list(pd.interval_range(0, 2)),
    ],
    ids=lambda values: type(values[1]).__name__,
)
def test_names_levels_and_labels_of_every_type_survive(values, path):
    column = pd.Series(values).astype("category")
    X = column.to_frame().set_axis(pd.Index([values[1]], tupleize_cols=False), axis=1)
    tree = fit(X, column)
    tree.save(path)
    loaded = tj.load(path)
    assert loaded.to_text() == tree.to_text()
    assert loaded.classes_.dtype == tree.classes_.dtype
    assert pd.Series(loaded.predict(X)).tolist() == values


def test_parameters_survive(penguins, path):
    given = {"class_weight": {"Adelie": 2.0}, "categorical_features": ["year"], "max_features": 0.5}
    fit(*penguins, **given, random_state=np.random.RandomState(0)).save(path)
    assert given.items() <= tj.load(path).get_params().items()


def test_the_header_is_readable(penguins, path):
    fit(*penguins).save(path)
    header = json.loads(members_of(path)["header.json"])
    assert (header["format"], header["estimator"]) == (3, "DecisionTreeClassifier")


def test_a_newer_format_is_refused(penguins, path):
    tree = fit(*penguins)
    tree.save(path)
    members = members_of(path)
    members["header.json"] = members["header.json"].replace(b'"format": 3', b'"format": 99')
    write_members(path, members)
    with pytest.raises(ValueError, match="format 99 by a newer treejit"):
        tj.load(path)
    with pytest.raises(ValueError, match="format 99 by a newer treejit"):
        tree.__setstate__(tree.__getstate__() | {"format": 99})


def test_a_failed_save_leaves_the_old_file(penguins, path, monkeypatch):
    fit(*penguins).save(path)
    before, odd = path.read_bytes(), fit(frame([object(), object()]), [0, 1])
    with pytest.raises(TypeError, match="holds no object objects"):
        odd.save(path)

    def fail(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", fail)
    with pytest.raises(OSError, match="No space left.*model.tj"):
        fit(*penguins, max_depth=1).save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("name", ["model.tj", "tree.svg", "tree.png", "tree.html"])
def test_every_file_is_replaced_whole_or_not_at_all(penguins, tmp_path, name, monkeypatch):
    tree, path = fit(*penguins, max_depth=1), tmp_path / name
    save = tree.save if name == "model.tj" else tree.plot().save
    path.write_text("before")
    path.chmod(0o600)
    mode = path.stat().st_mode
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("os.fsync", Mock(side_effect=KeyboardInterrupt))
        save(path)
    assert {file: file.read_text() for file in tmp_path.iterdir()} == {path: "before"}
    save(path)
    assert (path.stat().st_mode, list(tmp_path.iterdir())) == (mode, [path])
    assert path.stat().st_size > 500


@pytest.mark.parametrize("name, call", [("a.PNG", "plot"), ("a.sql", "to_sql"), ("a.py", "to_py")])
def test_a_model_under_the_name_of_a_picture_or_an_export(penguins, tmp_path, name, call):
    with pytest.warns(tj.TreejitWarning, match=f"only treejit.load can open.* model.{call}"):
        fit(*penguins).save(tmp_path / name)
    assert tj.load(tmp_path / name).score(*penguins) == 1.0


def test_damaged_files_are_refused_or_unharmed(penguins, path):
    tree, rng, n_refused = fit(*penguins), np.random.default_rng(0), 0
    tree.save(path)
    whole = path.read_bytes()
    for _ in range(300):
        damaged, place = bytearray(whole), rng.integers(len(whole))
        damaged[place] ^= 1 << rng.integers(8)
        path.write_bytes(damaged[: place if rng.random() < 0.3 else None])
        try:
            assert tj.load(path).to_text() == tree.to_text()  # a zip has unused fields
        except ValueError as error:
            assert str(error).startswith("Cannot load")
            n_refused += 1
    assert n_refused > 200


def test_forged_files_are_refused_or_safe(estimator, penguins, path):
    """Altered with valid checksums and no hash, so that only the checks of its content are left."""
    X, rng, n_refused = penguins[0], np.random.default_rng(0), 0
    if "class_weight" in estimator.get_params():  # which adds arrays to the file
        estimator.set_params(class_weight="balanced")
    estimator.fit(X, penguins[1].factorize()[0]).save(path)
    members = members_of(path)
    whole = {name: content for name, content in members.items() if content}
    del whole["sha256"]
    whole["header.json"] = whole["header.json"].replace(b'"format": 3', b'"format": 2')
    for _ in range(200):
        name = rng.choice([*whole, *["header.json"] * 5])
        content = np.frombuffer(whole[name], np.uint8).copy()
        digits = np.flatnonzero((content >= ord("0")) & (content <= ord("9")))
        if name == "header.json":
            content[rng.choice(digits)] = ord("0") + rng.integers(10)
        else:
            content[rng.integers(len(content))] = rng.integers(256)
        write_members(path, members | whole | {name: content.tobytes()})
        try:
            model = tj.load(path)
        except ValueError:
            n_refused += 1
            continue
        with warnings.catch_warnings(action="ignore"):
            assert len(model.predict(X)) == len(X)
    assert n_refused > 30


def test_any_alteration_is_refused(penguins, path):
    fit(*penguins, max_depth=2).save(path)
    members = members_of(path)
    header = json.loads(members["header.json"])
    write_members(path, members | {"header.json": json.dumps(header)})  # only laid out otherwise
    assert tj.load(path).get_n_leaves() == 4
    thresholds = header["model"]["nodes"]["threshold"]["$array"][2]
    for name, content in {
        "header.json": members["header.json"].replace(b"Gentoo", b"Hentoo"),
        thresholds: np.float64(207.5).tobytes() + members[thresholds][8:],
    }.items():
        write_members(path, members | {name: content})
        with pytest.raises(ValueError, match="altered since it was saved"):
            tj.load(path)


def places_in(form):
    """Each container in a header, with each of its keys."""
    for key in list(form) if isinstance(form, dict) else range(len(form)):
        yield form, key
        if isinstance(form[key], dict | list):
            yield from places_in(form[key])


@pytest.mark.filterwarnings("ignore::treejit.TreejitWarning")
def test_an_altered_record_of_the_fit_is_refused_or_works(path):
    rng = np.random.default_rng(0)
    X, y, weights = rng.random((40, 2)), rng.random(40), rng.random(40)
    forest = tj.RandomForestRegressor(2, max_depth=2, oob_score=True, keep_targets=True)
    tree = tj.DecisionTreeRegressor(max_depth=2, ccp_alpha="cv")
    uses = {
        forest.fit(X, y, weights, groups=np.arange(40) // 4): lambda model: (
            [model.estimators_samples_, model.oob_prediction_, model.predict_quantiles(X, 0.5)],
            [model._repr_html_(), model[0].to_text(), model.report()],
        ),
        tree.fit(X, y): lambda model: [model.cv_results_, model.prune(X, y), model.report()],
    }
    for model, use in uses.items():
        model.save(path)
        members, n_refused = members_of(path), 0
        header = json.loads(members["header.json"]) | {"format": 2}  # which has no hash
        for container, key in places_in(header["model"]["notes"]):
            kept = container[key]
            for container[key] in 0, -1, "text", None, []:
                write_members(path, members | {"header.json": json.dumps(header)})
                try:
                    loaded = tj.load(path)
                except ValueError:
                    n_refused += 1
                    continue
                assert use(loaded)
            container[key] = kept
        assert n_refused > 100


@pytest.mark.parametrize("first, second", [("own", "poisson"), ("absolute_error", "own")])
def test_a_forest_of_several_criteria_is_restored(first, second, path):
    X, y = frame(np.arange(30.0)), np.arange(30.0) + 1
    own = tj.Criterion(
        lambda y: y, lambda w, sums: -(sums[0] ** 2) / w, lambda w, sums: sums[0] / w
    )
    first, second = (own if name == "own" else name for name in (first, second))
    grown = tj.RandomForestRegressor(1, criterion=first, max_depth=2, warm_start=True).fit(X, y)
    texts = [grown[0].to_text()]
    grown.set_params(n_estimators=2, criterion=second).fit(X, y)
    texts.append(grown[1].to_text())
    merged = tj.RandomForestRegressor()
    merged.estimators_ = grown.estimators_
    for forest in grown, merged:
        forest.save(path)
        for copy in tj.load(path), pickle.loads(pickle.dumps(forest)):
            np.testing.assert_array_equal(copy.predict(X), grown.predict(X))
            assert [tree.to_text() for tree in copy] == texts
            assert list(copy[0].rules()) == list(grown[0].rules()) != list(copy[1].rules())


@pytest.mark.parametrize("file", sorted(SAVED.glob("*/*.[tp][jk]*")), ids=lambda file: file.name)
def test_models_from_every_release_still_open(file):
    model = tj.load(file) if file.suffix == ".tj" else pickle.loads(file.read_bytes())
    expected = json.loads((file.parent / "answers.json").read_text())[file.stem]
    np.testing.assert_allclose(
        answers(model, with_raw_columns(saved_problem()[0])[::12].assign(years=2.0)),
        expected,
        rtol=1e-14,
    )
