"""A damaged model file is refused, or else is a sound tree."""

import json
import random
import re

import numpy as np
import pytest

from spark_cgdt.core.errors import CGDTError, ModelFileError
from spark_cgdt.core.model.base import Model
from spark_cgdt.core.model.file_format import add_checksum, from_json, to_json
from spark_cgdt.model import TreeModel
from tests.helpers import fit, mixed_table

TABLE = mixed_table(120).drop_columns("shop").append_column("class_id", [np.arange(120) % 10])
ODD = [None, True, -2, -1, 0, 1, 2, 3, 255, 65_536, 2**31, 2**63, 10**400, 0.5, 1e308, float("nan")]
ODD += [float("inf"), "", "x", "\ud800", "Infinity", "date", "decimal", [], [[]], [0], {}, {"a": 1}]


@pytest.fixture(scope="module", params=["auto", "cgdidt", "sparse forest"])
def text(request):
    if request.param == "sparse forest":
        return to_json(
            fit(TABLE, label_col="class_id", num_trees=2, max_bins=4, max_depth=2, class_weight="balanced")
        )
    return to_json(fit(TABLE, algorithm=request.param, max_bins=4, max_depth=3, pruning="none"))


def parse_without_checksum(text):
    document = json.loads(text)
    del document["checksum"]
    return document


def damaged(text, chance):
    """Replace, drop, repeat or swap one entry at any depth of the document, and give it a valid checksum."""
    document = parse_without_checksum(text)
    holder = document["nodes"] if chance.random() < 0.5 else document
    while True:
        keys = list(holder) if isinstance(holder, dict) else range(len(holder))
        key = chance.choice(keys)
        if not (isinstance(holder[key], dict | list) and holder[key] and chance.random() < 0.85):
            break
        holder = holder[key]
    action, other = chance.random(), chance.choice(keys)
    if action < 0.1:
        del holder[key]
    elif action < 0.2 and isinstance(holder, list):
        holder.append(holder[key])
    elif action < 0.4:
        holder[key], holder[other] = holder[other], holder[key]
    else:
        holder[key] = chance.choice(ODD)
    return add_checksum(json.dumps(document))


def test_a_round_trip_changes_nothing(text):
    assert to_json(from_json(text, "here")) == text


@pytest.mark.parametrize("with_fingerprint", [True, False])
def test_fuzzed_documents(text, with_fingerprint, monkeypatch):
    if not with_fingerprint:  # the checks of structure must hold without the hash's help
        monkeypatch.setattr(Model, "fingerprint", json.loads(text)["fingerprint"])
    chance, refused = random.Random(0), 0
    for _ in range(500):
        try:
            tree = TreeModel.of(from_json(damaged(text, chance), "here"))
            stops = tree.predict_leaf(TABLE)
        except CGDTError:
            refused += 1
            continue
        assert 0 <= stops.min() <= stops.max() < tree.n_nodes
        assert np.isfinite(tree.node_probabilities).all()
        assert from_json(to_json(tree), "here").n_nodes == tree.n_nodes
    assert 250 < refused < 500


def test_a_changed_digit_anywhere_is_refused(text):
    for match in list(re.finditer(r"\d", text))[::7]:
        changed = text[: match.start()] + str((int(match[0]) + 1) % 10) + text[match.end() :]
        with pytest.raises(ModelFileError):
            from_json(changed, "here")
    with pytest.raises(ModelFileError, match="checksum"):
        from_json(text.replace('"version":3', '"version":2'), "here")


def test_values_of_unused_columns_are_not_saved():
    generator = np.random.default_rng(0)
    x = generator.normal(size=3000)
    addresses = [f"{name}{index}@example.com" for name in ("user", "USER") for index in range(100)]
    table = {
        "x": x,
        "email": generator.choice(addresses, len(x)),
        "salary": np.resize([71234.5, 9e4], len(x)),
    }
    model = fit({**table, "label": x > 0})
    saved = to_json(model)
    assert "letter case" in saved
    assert "example.com" not in saved
    assert [len(feature["values"]) > 0 for feature in json.loads(saved)["features"]] == [True, False, False]
    assert (TreeModel.of(from_json(saved, "here")).predict(table) == (x > 0)).all()


def test_every_truncation_is_refused(text):
    for length in range(0, len(text), 13):
        with pytest.raises(ModelFileError, match="here is damaged"):
            from_json(text[:length], "here")


@pytest.mark.parametrize("junk", [b"\xff\xfe\x00", "null", "[]", "3", "{}", "[" * 100_000], ids=range(6))
def test_other_files_are_refused(junk):
    with pytest.raises(ModelFileError, match="damaged"):
        from_json(junk, "here")


def test_a_node_that_is_its_own_child_is_refused():
    document = parse_without_checksum(to_json(fit({"x": ["a", "b"], "label": [0, 1]}, algorithm="id3")))
    for name in ("feature", "n_children", "n_runs"):
        document["nodes"][name].reverse()
    with pytest.raises(ModelFileError, match="no tree"):
        from_json(add_checksum(json.dumps(document)), "here")


def test_a_newer_format_asks_for_an_upgrade(text):
    with pytest.raises(ModelFileError, match="Upgrade"):
        from_json(json.dumps({**json.loads(text), "version": 99}), "here")
