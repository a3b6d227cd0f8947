"""Decision trees and forests for Apache Spark: CGDT, CGDIDT, IGGI and a pruned default."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from spark_cgdt.core.errors import CGDTError
    from spark_cgdt.ml.estimator import (
        CGDTClassifier,
        CGDTForestClassifier,
        CGDTForestRegressor,
        CGDTRegressor,
    )
    from spark_cgdt.ml.evaluator import CGDTEvaluator
    from spark_cgdt.ml.model import (
        CGDTClassificationModel,
        CGDTForestClassificationModel,
        CGDTForestRegressionModel,
        CGDTRegressionModel,
    )
    from spark_cgdt.model import ForestModel, TreeModel
    from spark_cgdt.spark.read.csv.reader import read_csv
    from spark_cgdt.storage import load_model

__version__ = "0.1.0"
__all__ = [
    "CGDTClassificationModel",
    "CGDTClassifier",
    "CGDTError",
    "CGDTEvaluator",
    "CGDTForestClassificationModel",
    "CGDTForestClassifier",
    "CGDTForestRegressionModel",
    "CGDTForestRegressor",
    "CGDTRegressionModel",
    "CGDTRegressor",
    "ForestModel",
    "TreeModel",
    "load_model",
    "read_csv",
]

# Names load on first use: importing the package must need neither PySpark nor numba.
_HOMES = {
    **{name: "ml.estimator" for name in __all__ if name.endswith(("Classifier", "Regressor"))},
    **{
        name: "ml.model" if name.startswith("CGDT") else "model" for name in __all__ if name.endswith("Model")
    },
    "CGDTError": "core.errors",
    "CGDTEvaluator": "ml.evaluator",
    "load_model": "storage",
    "read_csv": "spark.read.csv.reader",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
