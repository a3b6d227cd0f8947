"""Spark ML's meta-estimators and Params behave as they do with MLlib's tree."""

import pytest
from pyspark.ml.classification import DecisionTreeClassifier, OneVsRest
from pyspark.ml.linalg import Vectors

from spark_cgdt import CGDTClassificationModel, CGDTClassifier, CGDTForestClassifier
from spark_cgdt.core.errors import ParamError

pytestmark = pytest.mark.compat


def collect_predictions(model, frame):
    return [row.prediction for row in model.transform(frame).collect()]


@pytest.mark.parametrize("estimator_class", [CGDTClassifier, CGDTForestClassifier])
def test_a_model_reads_the_vector_in_its_features_col(spark, estimator_class):
    rows = [
        (Vectors.dense(index % 2), Vectors.dense(1 - index % 2), float(index % 2)) for index in range(100)
    ]
    frame = spark.createDataFrame(rows, ["features", "inverted", "label"])
    expected = collect_predictions(DecisionTreeClassifier().fit(frame).setFeaturesCol("inverted"), frame)
    model = estimator_class().fit(frame).setFeaturesCol("inverted")

    assert collect_predictions(model, frame.drop("features")) == expected
    assert model.evaluate(frame).accuracy == 0
    assert model.setFeaturesCol("features").evaluate(frame).accuracy == 1


def test_features_col_survives_saving(spark, tmp_path):
    rows = [(Vectors.dense(index % 2), float(index % 2)) for index in range(100)]
    frame = spark.createDataFrame(rows, ["features", "label"])
    CGDTClassifier().fit(frame).setFeaturesCol("renamed").save(tmp_path / "model")
    loaded = CGDTClassificationModel.load(tmp_path / "model")
    assert loaded.evaluate(frame.withColumnRenamed("features", "renamed")).accuracy == 1


def test_features_col_is_refused_on_a_model_of_named_columns(model, frame):
    with pytest.raises(ParamError, match="featuresCol='other' has no effect"):
        model.copy().setFeaturesCol("other").transform(frame)


def test_one_vs_rest_passes_its_weights(spark):
    rows = [(Vectors.dense(0.0), float(index % 5 == 0), 1.0 if index % 5 else 100.0) for index in range(100)]
    frame = spark.createDataFrame(rows, ["features", "label", "weight"])
    model = OneVsRest(classifier=CGDTClassifier(), weightCol="weight").fit(frame)
    assert set(collect_predictions(model, frame)) == {1.0}  # a weight of 2,000 against 80
