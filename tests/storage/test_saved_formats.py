"""Saved models must open whole, and predict alike, in every later release. Never write these anew.

They were fitted on generated tables. The recorded rows include nulls and values that training never saw.
"""

import json
from pathlib import Path

import pyarrow as pa
import pytest

import spark_cgdt
from spark_cgdt.core.model import lists

HERE = Path(__file__).parent
STAGES = {
    "format_1/cgdidt": "CGDTClassificationModel",
    "format_1/binary": "CGDTClassificationModel",
    "format_2/tree": "CGDTClassificationModel",
    "format_2/forest": "CGDTForestClassificationModel",
    "format_2/regression_tree": "CGDTRegressionModel",
    "format_2/regression_forest": "CGDTForestRegressionModel",
}
DATES = {"sown", "day"}


@pytest.mark.compat
@pytest.mark.parametrize("saved", STAGES)
def test_a_saved_model_predicts_as_recorded(saved):
    folder = HERE / saved
    recorded = json.loads((folder.parent / "recorded.json").read_text())
    rows, expected = pa.Table.from_pylist(recorded["rows"]), recorded[folder.name]
    rows = rows.cast(
        pa.schema(one.with_type(pa.date32()) if one.name in DATES else one for one in rows.schema)
    )

    model, stage = spark_cgdt.load_model(folder), getattr(spark_cgdt, STAGES[saved]).load(folder)

    assert model.fingerprint == (stage.forest if model.is_forest else stage.tree).fingerprint
    assert model.fingerprint == expected["fingerprint"]
    shares = [[]] * len(rows) if model.is_regression else model.predict_proba(rows).tolist()
    for answer, predicted, own in zip(expected["answers"], model.predict(rows).tolist(), shares, strict=True):
        assert [predicted, *own] == pytest.approx(answer, abs=1e-8)


@pytest.mark.parametrize("saved", [name for name in STAGES if name.startswith("format_2")])
def test_nothing_of_a_saved_model_is_lost_in_opening_it(saved, tmp_path):
    def content(folder):
        def unpacked(entry):
            return lists.to_entry(lists.from_entry(entry), may_pack=False) if "zlib" in entry else entry

        return json.loads((folder / "tree.json").read_text(), object_hook=unpacked)

    spark_cgdt.load_model(HERE / saved).save(tmp_path / "again")
    actual, expected = content(tmp_path / "again"), content(HERE / saved)
    # Format 3 adds keys, and drops the values of features that no split reads.
    for index, feature in enumerate(expected["features"]):
        if index not in expected["nodes"]["feature"]:
            feature.update(values=[], value_names=[], ordered=False)
    actual["nodes"] = {key: actual["nodes"][key] for key in expected["nodes"]}
    assert {key: actual[key] for key in expected} == {**expected, "version": 3}
