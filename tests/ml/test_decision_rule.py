"""One saved model gives one answer, in every face and export."""

import json
import shutil

import duckdb
import pytest
from pyspark.ml.feature import StringIndexer, VectorAssembler
from pyspark.sql import functions

from spark_cgdt import CGDTClassificationModel, CGDTClassifier, load_model
from spark_cgdt.cli import main
from spark_cgdt.core.errors import ModelFileError
from tests.customers import customers
from tests.storage.test_saved_formats import HERE as SAVED


def test_thresholds_hold_wherever_the_model_is_opened(frame, files, tmp_path, capsys):
    model, table = CGDTClassifier(thresholds=[0.95, 0.05]).fit(frame), customers()
    shares = model.tree.predict_proba(table)
    expected = ["left" if left / 0.95 >= stayed / 0.05 else "stayed" for left, stayed in shares]
    model.save(path := tmp_path / "model")
    tree, reopened = load_model(path), CGDTClassificationModel.load(path)

    assert tree.predict(table).tolist() == expected != tree.with_thresholds(None).predict(table).tolist()
    assert [
        row for (row,) in duckdb.sql(f"SELECT {tree.to_sql('duckdb')} FROM query_table('table')").fetchall()
    ] == expected
    assert reopened.transform(frame).where("prediction = 'stayed'").count() == expected.count("stayed")
    assert main(["score", f"--input={files}", f"--model={path}", f"--output={tmp_path}/out", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["class_rows"][1] == expected.count("stayed")
    assert tree.fingerprint == model.tree.fingerprint != reopened.setThresholds(None).tree.fingerprint


@pytest.mark.parametrize(
    ("key", "value"), [("thresholds", [0.5, 0.1]), ("units", [1.0, 2.0]), ("smoothing", 3.0)]
)
def test_a_change_to_what_decides_an_answer_is_noticed(frame, tmp_path, key, value):
    CGDTClassifier(smoothing=32).fit(frame).save(tmp_path / "model")
    document = json.loads((file := tmp_path / "model" / "tree.json").read_text())
    (document["params"] if key == "smoothing" else document)[key] = value
    file.write_text(json.dumps(document))
    with pytest.raises(ModelFileError, match="checksum"):
        load_model(tmp_path / "model")


def test_format_1_keeps_its_thresholds(spark, tmp_path):
    plain = load_model(path := shutil.copytree(SAVED / "format_1" / "binary", tmp_path / "old"))
    metadata = json.loads((file := path / "metadata" / "part-00000").read_text())
    thresholds = [0.0, *[1.0] * (len(plain.classes) - 1)]
    file.write_text(json.dumps({**metadata, "paramMap": {"thresholds": thresholds}}))

    CGDTClassificationModel.load(path).save(tmp_path / "new")

    for tree in map(load_model, (path, tmp_path / "new")):
        assert set(tree.node_classes) == {0} != set(plain.node_classes)


def test_an_indexers_numbers_are_shown_as_its_labels(frame):
    indexed = (
        StringIndexer(inputCols=["plan", "region", "label"], outputCols=["p", "r", "y"])
        .fit(frame)
        .transform(frame)
    )
    indexed = VectorAssembler(inputCols=["p", "calls"], outputCol="v").transform(indexed)
    tree = CGDTClassifier(labelCol="y", featureCols=["v", "r"]).fit(indexed).tree
    assert tree.classes == [0, 1]
    assert all(words in tree.to_text() for words in ('p is "basic"', 'r is "west"', "stayed"))


@pytest.mark.compat
def test_an_interval_is_a_feature_and_one_of_months_says_how_to_be(spark, caplog):
    frame = spark.range(200).selectExpr(
        "make_dt_interval(int(id) - 50, 0, 0, 0.000001) wait",
        "make_ym_interval(0, int(id)) months",
        "id > 99 label",
    )
    model = CGDTClassifier().fit(frame)
    scored = model.transform(frame).withColumn("by_sql", functions.expr(model.tree.to_sql("spark")))
    assert scored.where("prediction = label AND by_sql = label").count() == 200
    assert "Cast it to int" in caplog.text
    assert CGDTClassifier().fit(frame.selectExpr("int(months) months", "label")).numNodes == 3
