"""The model file: versioned JSON. docs/model-format.md describes it.

Kernels check no bounds, so nothing leaves here unless every length and index in it is sound.
"""

import hashlib
import json
import math
import zlib
from dataclasses import asdict, replace
from typing import Any

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured, unstructured_to_structured

from spark_cgdt.core import limits
from spark_cgdt.core.errors import LimitError, ModelFileError
from spark_cgdt.core.kernels.records import EXPLAINED_SPLITS, RIVAL
from spark_cgdt.core.model.base import FORMAT_VERSION, Model
from spark_cgdt.core.model.baseline import Baseline
from spark_cgdt.core.model.lists import from_entry, to_entry
from spark_cgdt.core.model.nodes import Nodes, check_size
from spark_cgdt.core.model.sparse_counts import Counts, SparseCounts
from spark_cgdt.core.params import PRESETS, TreeParams
from spark_cgdt.core.table.columns import KINDS, Column
from spark_cgdt.core.table.features import Feature

FORMAT = "spark_cgdt"
_FIGURES = ("out_of_bag", "cross_validated")
_INFINITIES = {"Infinity": math.inf, "-Infinity": -math.inf}


def to_json(tree: Model) -> str:
    """Return the model as one line of ASCII."""
    nodes, params = tree.nodes, asdict(tree.params)
    if isinstance(params["class_weight"], dict):
        params["class_weight"] = {str(label): weight for label, weight in params["class_weight"].items()}
    why = structured_to_unstructured(nodes.why, np.float64).ravel()
    lists = {name: getattr(nodes, name) for name in _INDEX_ARRAYS} | {
        **_list_counts(tree),
        "scored_counts": None if tree.scored_counts is None else tree.scored_counts.ravel(),
        "rows": tree.node_rows,
        "variances": tree.node_variances,
        "held_shares": tree.held_shares,
        "why": why,
    }
    document = {
        "format": FORMAT,
        "version": 1 if tree.format_version == 1 else FORMAT_VERSION,
        "fingerprint": tree.fingerprint,
        "params": params,
        "thresholds": tree.thresholds,
        "units": tree.units,
        "class_smoothing": tree.class_smoothing,
        "class_weights": tree.class_weights,
        "importances": tree.importances,
        "rows": tree.n_rows,
        "stopped_by": tree.stopped_by,
        "notes": tree.notes,
        "label": _feature_to_json(tree.label),
        "label_type": tree.label_type,
        "features": [_feature_to_json(feature) for feature in _drop_unused_values(tree)],
        "out_of_bag": tree.out_of_bag,
        "cross_validated": tree.cross_validated,
        "baseline": tree.baseline and _baseline_to_json(tree.baseline),
        "nodes": {name: to_entry(array, may_pack=tree.format_version > 1) for name, array in lists.items()},
    }
    text = json.dumps(document, separators=(",", ":"), allow_nan=False)
    check_model_bytes(len(text) + _CHECKSUM_LENGTH)
    return add_checksum(text)


def add_checksum(text: str) -> str:
    """Return a JSON object with one more key, last: a checksum of all the bytes before it."""
    content = text.removesuffix("}")
    return content + _format_checksum(content.encode())


def _format_checksum(content: bytes) -> str:
    return f',"checksum":"{hashlib.sha256(content).hexdigest()}"}}'


_CHECKSUM_LENGTH = len(_format_checksum(b""))


def _verify_checksum(text: str | bytes) -> None:
    data = (text.encode() if isinstance(text, str) else text).rstrip()
    expected = _format_checksum(data[:-_CHECKSUM_LENGTH]).encode()
    _require(data.endswith(expected), "its content does not match its checksum")


def _drop_unused_values(model: Model) -> list[Feature]:
    """The values of a column that no split reads may be personal data, and scoring does not need them."""
    used = set(model.used.tolist())
    return [
        feature
        if index in used
        else replace(feature, column=replace(feature.column, levels=(), value_names=()), values=())
        for index, feature in enumerate(model.features)
    ]


def _list_counts(model: Model) -> dict[str, np.ndarray | None]:
    counts = model.nodes.stored_counts
    if isinstance(counts, SparseCounts):
        return {"counts": counts.weights, "count_lengths": counts.lengths, "count_classes": counts.labels}
    return {"counts": counts.ravel(), "count_lengths": None, "count_classes": None}


def check_model_bytes(n_bytes: int) -> None:
    if n_bytes > limits.MAX_MODEL_BYTES:
        raise LimitError(
            f"The model file takes {n_bytes:,} bytes; the limit is {limits.MAX_MODEL_BYTES:,}. "
            "Train a smaller one, with maxDepth, maxLeaves or numTrees."
        )


def from_json(text: str | bytes, place: str) -> Model:
    """Read a model. `place` names it in errors."""
    try:
        document = json.loads(text)
        _require(document["format"] == FORMAT, "it is not a spark_cgdt model")
        _require(type(document["version"]) is int and document["version"] >= 1, "it has no version")
        if document["version"] <= FORMAT_VERSION:
            # A damaged version number must not turn the check off.
            if document["version"] >= 3 or "checksum" in document:
                _verify_checksum(text)
            for migrate in (_from_format_1, _from_format_2)[document["version"] - 1 :]:
                document = migrate(document)
            return _tree_from_json(document)
    except KeyError as error:
        cause = f"it lacks {error}"
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError, zlib.error) as error:
        cause = str(error)[:200].rstrip(".")
    else:
        raise ModelFileError(
            f"The model at {place} has format {document['version']}, and this release reads formats up to "
            f"{FORMAT_VERSION}. Upgrade spark_cgdt."
        )
    raise ModelFileError(
        f"The model at {place} is damaged: {cause}. Restore it from a copy, or train it again."
    )


_INDEX_ARRAYS = {
    "feature": np.int32,
    "n_children": np.int32,
    "n_runs": np.int32,
    "run_start": np.uint16,
    "run_branch": np.int32,
    "why_node": np.int64,
}


def _require(holds: Any, cause: str) -> None:
    if not holds:
        raise ValueError(cause)


def _from_format_1(document: dict[str, Any]) -> dict[str, Any]:
    """Add what format 2 has beside it."""
    params = document["params"]
    params.setdefault("min_category_rows", PRESETS[params["algorithm"]]["min_category_rows"])
    for entry in (document["label"], *document["features"]):
        entry.update(zone=None, ordered=False, value_names=[], has_missing=True)
    nodes = {**document["nodes"], "rows": None, "variances": None, "held_shares": None}
    return {**document, **dict.fromkeys(("thresholds", "units", *_FIGURES, "baseline")), "nodes": nodes}


def _from_format_2(document: dict[str, Any]) -> dict[str, Any]:
    """Add what format 3 has beside it."""
    nodes = {**document["nodes"], **dict.fromkeys(("count_lengths", "count_classes", "scored_counts"))}
    return {**document, **dict.fromkeys(("class_smoothing", "class_weights", "importances")), "nodes": nodes}


def _feature_to_json(feature: Feature) -> dict[str, Any]:
    spelled = {number: text for text, number in _INFINITIES.items()}
    values = [spelled.get(value, value) for value in feature.values]
    entry = dict(vars(feature.column), pooled=feature.pooled, has_missing=feature.has_missing, values=values)
    return {"ordered": bool(entry.pop("levels")), **entry}


def _feature_from_json(entry: dict[str, Any]) -> Feature:
    values, names = entry["values"], entry["value_names"]
    column = Column(
        **{key: entry[key] for key in ("name", "kind", "categorical", "vector", "slot", "zone")},
        levels=tuple(values) if entry["ordered"] else (),
        value_names=tuple(names),
    )
    texts = [column.name, column.source, "" if column.zone is None else column.zone, *names]
    flags = [column.categorical, entry["pooled"], entry["has_missing"], entry["ordered"]]
    _require(
        all(type(text) is str for text in texts)
        and all(type(flag) is bool for flag in flags)
        and type(column.slot) is int
        and column.slot >= 0
        and column.kind in KINDS
        and (column.kind == "string" or not column.levels),
        "a column is malformed",
    )
    _require(
        type(values) is list and len(values) <= limits.MAX_CATEGORIES,
        f"{column.name!r} has no list of values",
    )
    if column.domain is float:
        values = [_INFINITIES.get(value, value) for value in values]
    sound = all(type(value) is column.domain and value == value for value in values)
    sound = sound and (column.categorical or column.domain is not str)
    sound = sound and (sorted(values) if column.categorical else values) == sorted(set(values))
    _require(sound, f"the values of {column.name!r} are out of order or of the wrong type")
    _require(
        column.domain is not int or all(-(2**63) <= value < 2**63 for value in values),
        "a value is out of range",
    )
    "".join([*texts, *(values if column.domain is str else ())]).encode()  # refuses lone surrogates
    return Feature(column, tuple(values), entry["pooled"], entry["has_missing"])


def _integers(values: Any, name: str, dtype: type) -> np.ndarray:
    array = from_entry(values)
    _require(
        array.ndim == 1 and (array.dtype.kind in "iu" or array.size == 0),
        f"{name} is not a list of whole numbers",
    )
    narrowed: np.ndarray = array.astype(dtype)
    _require(np.array_equal(narrowed, array), f"{name} is out of range")
    return narrowed


def _tree_from_json(document: dict[str, Any]) -> Model:
    features = tuple(map(_feature_from_json, document["features"]))
    label, entry = _feature_from_json(document["label"]), document["nodes"]
    params = TreeParams(**document["params"])
    _require(params == params.resolved(), "its parameters are incomplete")
    if params.is_regression:
        is_sound = (
            label.column.kind == "float" and len(label.values) <= 2 and math.isfinite(sum(label.values))
        )
    else:
        is_sound = label.column.kind in ("string", "boolean", "integer")
    is_sound &= label.categorical != params.is_regression and list(label.values) == sorted(label.values)
    _require(is_sound, "the label is malformed")
    n_classes = 2 if params.is_regression else len(label.values)
    _require(
        0 < len(label.values) <= limits.MAX_CLASSES and 0 < len(features) <= limits.MAX_FEATURES,
        "it is empty",
    )
    indexes = {name: _integers(entry[name], name, dtype) for name, dtype in _INDEX_ARRAYS.items()}
    counts = _read_counts(entry, len(indexes["feature"]), n_classes)
    check_size(len(counts), counts.size)
    nodes = Nodes(
        **indexes,
        stored_counts=counts,
        penalty=np.zeros(len(indexes["feature"]), np.float32),
        promise=np.zeros(len(indexes["feature"]), np.float32),
        why=_rivals(entry["why"], len(indexes["why_node"]), len(features)),
    )
    _check_nodes(nodes, np.array([feature.n_bins for feature in features]), params.num_trees or 1)
    texts = [document["label_type"], *document["stopped_by"], *document["notes"]]
    _require(
        all(type(text) is str for text in texts) and type(document["rows"]) is int, "its notes are malformed"
    )
    "".join(texts).encode()  # refuses lone surrogates
    units, node_rows = (
        document["units"],
        None if entry["rows"] is None else _integers(entry["rows"], "rows", np.int64),
    )
    _require(
        units is None
        or (len(units) == n_classes and all(type(one) is float and 0 < one < 1e300 for one in units)),
        "its units are malformed",
    )
    variances, held = (
        None if entry[name] is None else from_entry(entry[name], np.float64)
        for name in ("variances", "held_shares")
    )
    _require(held is None or n_classes == 2, "its shares are malformed")
    _require(
        all(own is None or own.shape == (len(nodes),) for own in (node_rows, variances, held)),
        "the node lists differ in length",
    )
    figures = {name: document[name] for name in _FIGURES}
    _require(
        all(
            type(own["rows"]) is int and all(one is None or math.isfinite(one) for one in own.values())
            for own in filter(None, figures.values())
        ),
        "its figures are malformed",
    )
    tree = Model(
        features=features,
        label=label,
        label_type=document["label_type"],
        nodes=nodes,
        params=params,
        n_rows=document["rows"],
        stopped_by=tuple(document["stopped_by"]),
        notes=tuple(document["notes"]),
        units=None if units is None else tuple(units),
        node_rows=node_rows,
        node_variances=variances,
        held_shares=held,
        **figures,
        class_smoothing=_read_non_negative(document, "class_smoothing", n_classes),
        class_weights=_read_non_negative(document, "class_weights", n_classes),
        scored_counts=None
        if entry["scored_counts"] is None
        else _read_weights(entry["scored_counts"]).reshape(counts.shape),
        importances=_read_non_negative(document, "importances", len(features)),
        format_version=document["version"],
    ).with_thresholds(document["thresholds"])
    _require(tree.fingerprint == document["fingerprint"], "its content does not match its fingerprint")
    return replace(tree, baseline=document["baseline"] and _baseline_from_json(document["baseline"], tree))


def _read_weights(values: Any) -> np.ndarray:
    weights = from_entry(values, np.float64)
    _require(weights.ndim == 1 and ((weights >= 0) & (weights < 2.0**110)).all(), "a count is out of range")
    return weights


def _read_counts(entry: dict[str, Any], node_count: int, class_count: int) -> Counts:
    weights = _read_weights(entry["counts"])
    if entry["count_lengths"] is None:
        counts = weights.reshape(node_count, class_count)
        _require(counts.any(axis=1).all(), "a count is out of range")
        return counts
    lengths = _integers(entry["count_lengths"], "count_lengths", np.int32)
    labels = _integers(entry["count_classes"], "count_classes", np.uint16)
    _require(
        len(lengths) == node_count and lengths.sum() == len(labels) == len(weights),
        "the node lists differ in length",
    )
    _require(lengths.all() and weights.all(), "a count is out of range")
    keys = np.repeat(np.arange(node_count) * class_count, lengths) + labels
    _require((labels < class_count).all() and (np.diff(keys) > 0).all(), "a count's class is out of range")
    return SparseCounts(lengths, labels, weights, class_count)


def _read_non_negative(document: dict[str, Any], key: str, length: int) -> tuple[float, ...] | None:
    values = document[key]
    if values is None:
        return None
    is_valid = len(values) == length and all(type(value) is float and 0 <= value < 1e300 for value in values)
    _require(is_valid, f"{key} is malformed")
    return tuple(values)


def _baseline_to_json(baseline: Baseline) -> dict[str, Any]:
    shares = [*baseline.bin_shares, baseline.score_shares]
    return {
        "ways": list(map(len, shares)),
        "shares": to_entry(np.concatenate([own.ravel() for own in shares]), may_pack=True),
        "score_edges": baseline.score_edges.tolist(),
        "score_mean": baseline.score_mean,
    }


def _baseline_from_json(entry: dict[str, Any], model: Model) -> Baseline:
    edges, flat = np.array(entry["score_edges"], np.float64), from_entry(entry["shares"], np.float64)
    widths, ways = (
        [*(one.n_bins for one in model.used_features), len(edges) + 1],
        _integers(entry["ways"], "ways", np.int64),
    )
    is_sound = (
        len(ways) == len(widths) and ways.min() > 0 and flat.shape == (ways @ widths,) and edges.ndim == 1
    )
    is_sound = is_sound and np.isfinite([*edges, entry["score_mean"]]).all()
    _require(is_sound and ((flat >= 0) & (flat <= 1)).all(), "its baseline is malformed")
    *bins, scores = (
        own.reshape(n, -1) for own, n in zip(np.split(flat, np.cumsum(ways * widths)[:-1]), ways, strict=True)
    )
    return Baseline(tuple(bins), edges, scores, float(entry["score_mean"]))


def _check_nodes(nodes: Nodes, n_bins: np.ndarray, n_trees: int) -> None:
    _require(0 < len(nodes) == len(nodes.n_children) == len(nodes.n_runs), "the node lists differ in length")
    _require(((nodes.feature >= -1) & (nodes.feature < len(n_bins))).all(), "a node names an unknown feature")
    inner = nodes.feature >= 0
    for sizes in (nodes.n_children, nodes.n_runs):
        _require(np.where(inner, sizes >= 2, sizes == 0).all(), "a node has the wrong number of branches")
    # With every child after its parent, there is no cycle.
    _require(
        nodes.n_roots == n_trees and (nodes.first_child[:-1] > np.arange(len(nodes))).all(), "it is no tree"
    )
    _require(
        nodes.first_run[-1] == len(nodes.run_start) == len(nodes.run_branch), "the run lists differ in length"
    )
    owner, starts = np.repeat(np.arange(len(nodes)), nodes.n_runs), nodes.run_start.astype(np.int64)
    is_first = np.diff(owner, prepend=-1) > 0
    in_order = np.where(is_first, starts == 0, np.diff(starts, prepend=0) > 0)
    _require((in_order & (starts < n_bins[nodes.feature[owner]])).all(), "a split's bins are out of range")
    _require(
        ((nodes.run_branch >= -1) & (nodes.run_branch < nodes.n_children[owner])).all(),
        "a branch is out of range",
    )
    explained = nodes.why_node
    _require(
        (np.diff(explained, prepend=-1) > 0).all() and np.isin(explained, np.flatnonzero(inner)).all(),
        "a reason has no node",
    )


def _rivals(values: Any, n_nodes: int, n_features: int) -> np.ndarray:
    numbers = from_entry(values, np.float64).reshape(n_nodes, EXPLAINED_SPLITS, len(RIVAL.descr))
    _require(not np.isinf(numbers).any(), "a reason's score is out of range")
    _require(np.isin(numbers[..., 0], np.arange(-1, n_features)).all(), "a reason names an unknown feature")
    return unstructured_to_structured(numbers, RIVAL)
