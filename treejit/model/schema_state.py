"""A `Schema` and the columns' profiles as plain values, for the state that `state.py` describes.

A key that formats 1 and 2 lack has a default under which the model answers as it did.
"""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from treejit.data import Feature, Schema
from treejit.data.cells import CALENDAR_KINDS, LEVEL_KINDS, NUMBER_KINDS
from treejit.data.feature import MAX_LEVELS
from treejit.data.gaps import Gaps
from treejit.data.level_scores import GAPS_ONLY, scored_feature
from treejit.data.local_time import is_zone_name
from treejit.data.parsing import NUMBER_FORMATS
from treejit.data.profiles import Bands, Profile, Profiles
from treejit.data.readings import READINGS
from treejit.data.readings.calendar import CalendarPart
from treejit.data.schema_learning import calendar_feature
from treejit.data.spellings import FOLDINGS, NOTHING
from treejit.model.stored_values import checked_array, require


def state_of_schema(schema: Schema) -> dict[str, Any]:
    """Return the entries of a model's state that describe its columns."""
    return {
        "features": [_state_of_feature(feature) for feature in schema.features],
        "has_labels": schema.has_labels,
        "gaps": _state_of_gaps(schema.gaps),
    }


def _state_of_feature(feature: Feature) -> dict[str, Any]:
    state: dict[str, Any] = {"name": feature.name, "kind": feature.kind}
    if feature.scores:
        state["scores"] = np.array(feature.scores)
        return state | {"response": feature.response, "is_grouped": feature.is_grouped}
    if feature.main is not None:
        return state | {"is_idle": feature.is_idle}
    state |= {"levels": list(feature.levels), "dtype": feature.dtype}
    if feature.levels:
        state["folding"] = feature.folding
        state["variants"] = [list(variant) for variant in feature.variants]
        state["unseen_value"] = feature.unseen_value
        state["lone_share"] = feature.lone_share
        state["is_judged"] = feature.is_judged
    if feature.text_format:
        state["text_format"] = feature.text_format
        state["strays"] = list(feature.strays)
    if feature.zone:
        state["zone"] = feature.zone
    return state


def _state_of_gaps(gaps: Gaps | None) -> dict[str, Any] | None:
    if gaps is None:
        return None
    shares = np.array(gaps.shares)
    return {"n_rows": gaps.n_rows, "shares": shares, "refuses_blank": gaps.refuses_blank}


def restore_schema(state: Mapping[str, Any]) -> Schema:
    """Return the schema in a model's state, or raise a ValueError that says what is wrong."""
    mains: dict[Hashable, Feature] = {}
    derived: list[Feature] = []
    for feature_state in state["features"]:
        name = feature_state["name"]
        kind = feature_state["kind"]
        require(kind in READINGS, f"{kind!r} is no kind of column")
        if READINGS[kind].derives_from:
            has_main = name in mains and mains[name].kind in READINGS[kind].derives_from
            require(has_main, "its features do not follow their columns")
            derived.append(_restore_derived(feature_state, mains[name]))
        else:
            require(not derived, "its features do not follow their columns")
            require(name not in mains, "its columns are not distinct")
            mains[name] = _restore_main(feature_state)
    require(mains, "its columns are not distinct")
    gaps = _restore_gaps(state.get("gaps"), len(mains))
    return Schema((*mains.values(), *derived), bool(state["has_labels"]), gaps)


def _restore_main(state: Mapping[str, Any]) -> Feature:
    feature = Feature(
        state["name"],
        state["kind"],
        tuple(state["levels"]),
        str(state["dtype"]),
        text_format=str(state.get("text_format", "")),
        strays=tuple(map(str, state.get("strays", ()))),
        zone=str(state.get("zone", "")),
        folding=state.get("folding", NOTHING),
        variants=tuple((cell, code) for cell, code in state.get("variants", ())),
        unseen_value=state.get("unseen_value"),
        lone_share=state.get("lone_share"),
        is_judged=bool(state.get("is_judged")),
    )
    _check_levels(feature)
    if feature.text_format:
        kinds = NUMBER_KINDS if feature.text_format in NUMBER_FORMATS else CALENDAR_KINDS
        require(feature.kind in kinds, "a column's format does not fit its kind")
    require(not feature.zone or is_zone_name(feature.zone), "a time zone is impossible")
    return feature


def _check_levels(feature: Feature) -> None:
    n_levels = len(feature.levels)
    has_levels = feature.kind in LEVEL_KINDS
    require(bool(n_levels) == has_levels, "a column's levels do not fit its kind")
    are_distinct = len(set(feature.levels)) == n_levels <= MAX_LEVELS
    require(are_distinct, "a column's levels are not distinct")
    require(feature.folding in FOLDINGS, "a column's spellings are impossible")
    for cell, code in feature.variants:
        is_possible = isinstance(cell, Hashable) and type(code) is int and 0 <= code < n_levels
        require(is_possible, "a column's spellings are impossible")
    share = feature.lone_share
    require(share is None or 0.0 <= share <= 1.0, "a column's share of lone levels is impossible")
    possible_values = [n_levels] if feature.reading.splits_by_subset else range(n_levels)
    is_known = feature.unseen_value is None or feature.unseen_value in possible_values
    require(is_known, "a level is unknown")


def _restore_derived(state: Mapping[str, Any], main: Feature) -> Feature:
    reading = READINGS[state["kind"]]
    if isinstance(reading, CalendarPart):
        return replace(calendar_feature(main, reading), is_idle=bool(state["is_idle"]))
    if reading.kind != "scored":
        return Feature(main.name, reading.kind, dtype="float64", main=main)
    scores = checked_array(state["scores"], np.float64, (len(main.levels),), "scores")
    response = state["response"]
    is_possible = (np.abs(scores) < 1e30).all() and type(response) is int and response >= GAPS_ONLY
    require(is_possible and main.unseen_value is not None, "its scores of levels are impossible")
    return scored_feature(main, scores, response, bool(state["is_grouped"]))


def _restore_gaps(state: Mapping[str, Any] | None, n_columns: int) -> Gaps | None:
    if state is None:
        return None
    n_rows = state["n_rows"]
    shares = checked_array(state["shares"], np.float64, (n_columns,), "shares")
    is_possible = isinstance(n_rows, int) and n_rows > 0 and ((shares >= 0) & (shares <= 1)).all()
    require(is_possible, "its shares of missing values are impossible")
    return Gaps(n_rows, tuple(shares.tolist()), bool(state.get("refuses_blank")))


def state_of_profiles(profiles: Profiles) -> dict[str, Any]:
    """Return the columns' profiles as a table with a line for each set of bands."""
    lines = []
    for column, profile in profiles.items():
        lines += [(column, bands) for bands in profile if bands is not None]
    return {
        "columns": np.array([column for column, _ in lines], np.int64),
        "n_edges": np.array([len(bands.edges) for _, bands in lines], np.int64),
        "n_rows": np.array([bands.n_rows for _, bands in lines], np.float64),
        "edges": np.concatenate([np.empty(0), *(bands.edges for _, bands in lines)]),
        "shares": np.concatenate([np.empty(0), *(bands.shares for _, bands in lines)]),
    }


def restore_profiles(state: Mapping[str, Any] | None, schema: Schema) -> Profiles:
    """Return the profiles in a model's state. A column's second line is its bands by weight."""
    if state is None:
        return {}
    shape = (len(state["columns"]),)
    columns = checked_array(state["columns"], np.int64, shape, "columns")
    n_edges = checked_array(state["n_edges"], np.int64, shape, "n_edges")
    n_rows = checked_array(state["n_rows"], np.float64, shape, "n_rows")
    edges = checked_array(state["edges"], np.float64, (n_edges.sum(),), "edges")
    shares = checked_array(state["shares"], np.float64, ((n_edges + 2).sum(),), "shares")
    is_possible = (
        ((columns >= 0) & (columns < len(schema.features)) & (n_edges >= 0) & (n_rows >= 1)).all()
        and ((shares >= 0) & (shares <= 1)).all()
        and np.bincount(columns).max(initial=0) <= len(Profile._fields)
    )
    require(is_possible, "its summary of a column is impossible")
    by_column: dict[int, list[Bands]] = {}
    for column, n, size in zip(columns.tolist(), n_edges.tolist(), n_rows.tolist(), strict=True):
        by_column.setdefault(column, []).append(Bands(edges[:n], shares[: n + 2], size))
        edges = edges[n:]
        shares = shares[n + 2 :]
    return {column: Profile(*bands) for column, bands in by_column.items()}
