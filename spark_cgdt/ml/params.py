"""The Spark Params of the estimators and their models. Those that steer a fit derive from TreeParams."""

import functools
import os
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from pyspark.ml.param import Param, Params
from pyspark.ml.param.shared import HasWeightCol
from typing_extensions import Self

from spark_cgdt.core.errors import ParamError, suggest
from spark_cgdt.core.params import DEFAULT_TREES, THRESHOLDS, TreeParams, camel_case, check_param, specs_for
from spark_cgdt.spark.score.outputs import OutputColumns

_CRITERION_OF_IMPURITY = {
    "classification": {"gini": "gini", "entropy": "gain"},
    "regression": {"variance": "gain"},
}
_OUTPUTS = {
    "prediction": ("prediction", "the prediction"),
    "probability": ("probability", "the class probabilities, as a vector in the order of tree.classes"),
    "raw_prediction": ("rawPrediction", "the class probabilities again, for BinaryClassificationEvaluator"),
    "leaf": ("", "the id of the node at which the row stops; for a forest, an array of them"),
    "covered": ("", "whether the row reaches a leaf"),
    "reason": ("", "the conditions that led to the answer"),
    "contributions": ("", "each feature's SHAP values"),
    "variance": ("", "the variance of the label among the training rows at the row's leaf"),
}


class DeclaredParams(Params):
    """Params with a getter and a setter each, whose values are checked as they are set."""

    _defaults: Mapping[str, Any] = {}

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    def __init__(self) -> None:
        super().__init__()
        self._setDefault(**self._defaults)

    @classmethod
    def _declare(cls, name: str, default: Any, doc: str, check: Callable[[str, Any], Any]) -> None:
        """`check` takes the name and a value, and returns the value as JSON can hold it."""

        def convert(value: Any) -> Any:
            return default if value is None else check(name, value)

        def getter(self: DeclaredParams) -> Any:
            return self.getOrDefault(name)

        def setter(self: DeclaredParams, value: Any) -> DeclaredParams:
            return self.setParams(**{name: value})

        cls._defaults = {**cls._defaults, name: default}
        setattr(cls, name, Param(Params._dummy(), name, doc, convert))
        for verb, method in (("get", getter), ("set", setter)):
            method.__name__, method.__doc__ = verb + name[0].upper() + name[1:], doc
            setattr(cls, method.__name__, method)

    def setParams(self, **values: Any) -> Self:
        """Set Params by name. None stands for the default."""
        for name, value in values.items():
            if name not in self._defaults:
                raise ParamError(
                    f"{type(self).__name__} has no Param {name!r}.{suggest(name, self._defaults)}"
                )
            if value is None:
                self.clear(self.getParam(name))
            else:
                self._set(**{name: value})
        return self


class LearnerParams(DeclaredParams, HasWeightCol):
    """A subclass that names a `task` gets the Params of that kind of model.

    OneVsRest passes its weights only to an instance of HasWeightCol.
    """

    _task: str
    _is_forest: bool

    def __init_subclass__(cls, task: str | None = None, is_forest: bool = False) -> None:
        super().__init_subclass__()
        if task:
            cls._task, cls._is_forest = task, is_forest
            _declare_own_params(cls)
            _declare_mllibs_params(cls)

    def _tree_params(self) -> TreeParams:
        values = {
            name: self.getOrDefault(camel_case(name)) for name in specs_for(self._task, self._is_forest)
        }
        if impurity := self.getOrDefault("impurity"):
            criterion = _CRITERION_OF_IMPURITY[self._task][impurity]
            if values["criterion"] not in (None, criterion):
                raise ParamError("impurity and criterion disagree. Set just one of them.")
            values["criterion"] = criterion
        if values.get("threshold") and self.isSet("thresholds"):
            raise ParamError("Set threshold or thresholds, not both.")
        if self.isSet("featuresCol") and (vector := self.getOrDefault("featuresCol")):
            if values["feature_cols"] is not None:
                raise ParamError(
                    f"Set featuresCol or featureCols, not both. featureCols can list {vector!r}."
                )
            values["feature_cols"] = [vector]
        return TreeParams(task=self._task, **values)

    def _output_columns(self) -> OutputColumns:
        names = {role: camel_case(f"{role}_col") for role in _OUTPUTS}
        return OutputColumns(
            **{role: (self.hasParam(name) and self.getOrDefault(name)) or "" for role, name in names.items()}
        )


def check_column(name: str, value: Any) -> str:
    if not isinstance(value, str):
        raise ParamError(f"{name} must be a column name, not {value!r}.")
    return value


def check_option(options: Iterable[str], name: str, value: Any) -> str:
    by_lower_case = {option.lower(): option for option in options}
    if str(value).lower() not in by_lower_case:
        raise ParamError(f"{name} must be one of {', '.join(map(repr, options))}, not {value!r}.")
    return by_lower_case[str(value).lower()]


def _check_tree_param(field: str, name: str, value: Any) -> Any:
    tidy = check_param(field, value)
    if isinstance(tidy, Mapping):
        # JSON has only text for keys, and weights are matched to labels by their text.
        return {str(label): weight for label, weight in tidy.items()}
    return list(tidy) if isinstance(tidy, tuple) else tidy


def _check_folder(name: str, value: Any) -> str:
    if not isinstance(value, str | os.PathLike):
        raise ParamError(f"{name} must be a path, not {value!r}.")
    return os.fspath(value)


def _check_thresholds(name: str, value: Any) -> list[float]:
    return list(THRESHOLDS.check(value, name))


def _check_no_fraction(name: str, value: Any) -> float:
    if value != 0:
        raise ParamError(f"{name} must be 0. Use minInstancesPerNode, which is a least total weight.")
    return 0.0


def _check_scalar(name: str, value: Any) -> int:
    if not isinstance(value, int):
        raise ParamError(f"{name} must be a whole number or a boolean, not {value!r}.")
    return value


def _declare_own_params(kind: type[LearnerParams]) -> None:
    declare, has_classes = kind._declare, kind._task == "classification"
    for field, spec in specs_for(kind._task, kind._is_forest).items():
        default = DEFAULT_TREES if field == "num_trees" else spec.default
        declare(camel_case(field), default, spec.metadata["doc"], functools.partial(_check_tree_param, field))
    has_role = {
        "probability": has_classes,
        "raw_prediction": has_classes,
        "covered": has_classes,
        "reason": not kind._is_forest,
        "variance": not has_classes and not kind._is_forest,
    }
    for role, (default, content) in _OUTPUTS.items():
        if has_role.get(role, True):
            doc = f"The output column for {content}. An empty name leaves it out."
            declare(camel_case(f"{role}_col"), default, doc, check_column)
    declare(
        "stagingDir", None, "A folder that holds the encoded rows in place of Spark's cache.", _check_folder
    )
    declare("checkpointDir", None, "A folder from which an interrupted fit resumes.", _check_folder)


def _declare_mllibs_params(kind: type[LearnerParams]) -> None:
    declare, impurities = kind._declare, _CRITERION_OF_IMPURITY[kind._task]
    doc = "An ML vector column. If the table has it, it is the only feature unless featureCols is set."
    declare("featuresCol", "features", doc, check_column)
    doc = f"MLlib's name for the criterion: {' or '.join(map(repr, impurities))}."
    declare("impurity", None, doc, functools.partial(check_option, impurities))
    if kind._task == "classification":
        doc = "One for each class. The prediction is the class with the highest probability over threshold."
        declare("thresholds", None, doc, _check_thresholds)
    declare("minWeightFractionPerNode", 0.0, "Must be 0; see minInstancesPerNode.", _check_no_fraction)
    for name, unused in (("cacheNodeIds", False), ("checkpointInterval", 10), ("pruneTree", True)):
        declare(name, unused, "Tunes MLlib's own engine, and has no effect here.", _check_scalar)


class ClassifierParams(LearnerParams, task="classification"): ...


class ForestClassifierParams(LearnerParams, task="classification", is_forest=True): ...


class RegressorParams(LearnerParams, task="regression"): ...


class ForestRegressorParams(LearnerParams, task="regression", is_forest=True): ...
