import inspect

import pytest
from pyspark.ml.classification import DecisionTreeClassifier, RandomForestClassifier
from pyspark.ml.regression import DecisionTreeRegressor, RandomForestRegressor

from spark_cgdt import (
    CGDTClassificationModel,
    CGDTClassifier,
    CGDTEvaluator,
    CGDTForestClassifier,
    CGDTForestRegressor,
    CGDTRegressor,
)
from spark_cgdt.core.errors import ModelFileError, ParamError
from spark_cgdt.core.params import TreeParams
from spark_cgdt.storage import save_model
from tests.customers import customers, local_tree


@pytest.mark.parametrize(
    ("ours", "mllibs", "params"),
    [
        (CGDTClassifier, DecisionTreeClassifier, TreeParams()),
        (CGDTForestClassifier, RandomForestClassifier, TreeParams(num_trees=100)),
        (CGDTRegressor, DecisionTreeRegressor, TreeParams(task="regression")),
        (CGDTForestRegressor, RandomForestRegressor, TreeParams(task="regression", num_trees=100)),
    ],
)
def test_every_keyword_of_mllib_is_a_param(ours, mllibs, params):
    assert {param.name for param in ours().params} >= set(inspect.signature(mllibs.__init__).parameters) - {
        "self"
    }
    assert ours()._tree_params() == params


def test_setters_tidy_values_and_none_restores_the_default():
    classifier = CGDTClassifier(algorithm="CGDT").setMaxDepth(3.0).setFeatureCols(("a", "b"))

    assert (classifier.getAlgorithm(), classifier.getMaxDepth()) == ("cgdt", 3)
    assert classifier.getFeatureCols() == ["a", "b"]
    assert classifier.setAlgorithm(None).getAlgorithm() == "auto"
    assert classifier.copy({classifier.maxDepth: 5}).getMaxDepth() == 5
    assert classifier.getMaxDepth() == 3


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"max_depth": 3}, "Did you mean 'maxDepth'"),
        ({"maxDepth": -1}, "maxDepth must be a whole number"),
        ({"leafCol": 3}, "column name"),
        ({"thresholds": [0, 0]}, "above 0"),
        ({"minWeightFractionPerNode": 0.1}, "minInstancesPerNode"),
        ({"impurity": "gini", "criterion": "gce"}, "disagree"),
        ({"featuresCol": "v", "featureCols": ["a"]}, "not both"),
    ],
)
def test_a_bad_param_is_named(params, message):
    with pytest.raises(ParamError, match=message):
        CGDTClassifier(**params)._tree_params()


def test_stages_come_back_with_their_params(tmp_path):
    classifier = CGDTClassifier(classWeight={True: 2, 7: 3}, featureCols=["a"], stagingDir=tmp_path)
    classifier.save(tmp_path / "classifier")
    loaded = CGDTClassifier.load(tmp_path / "classifier")

    assert (loaded.uid, loaded.extractParamMap()) == (classifier.uid, classifier.extractParamMap())
    with pytest.raises(ModelFileError, match="holds a CGDTClassifier"):
        CGDTEvaluator.load(tmp_path / "classifier")


def test_spark_ml_opens_a_model_of_the_command_line(tmp_path):
    tree = local_tree(customers(), label_col="plan", algorithm="cgdt")
    save_model(tree, str(tmp_path / "model"))

    model = CGDTClassificationModel.load(tmp_path / "model")

    assert (model.tree.fingerprint, model.getLabelCol()) == (tree.fingerprint, "plan")
    (tmp_path / "model" / "metadata" / "part-00000").write_text("{")
    with pytest.raises(ModelFileError, match=r"metadata .* damaged"):
        CGDTClassificationModel.load(tmp_path / "model")
