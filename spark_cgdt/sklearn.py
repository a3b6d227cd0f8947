"""The same trees and forests as scikit-learn estimators, for tables that fit in memory. They need no Java.

The parameters are those of the Spark estimators in snake_case (docs/parameters.md). The columns of an array
are named x0, x1 and so on. `n_jobs` is the number of threads; by default, one per core.
"""

from dataclasses import replace
from inspect import Parameter, Signature
from numbers import Integral
from typing import Any

import joblib
import numpy as np
import pyarrow as pa
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data
from typing_extensions import Self

from spark_cgdt.core.errors import DataError, ParamError
from spark_cgdt.core.learn.local import fit_table
from spark_cgdt.core.learn.notes import log_warnings
from spark_cgdt.core.params import DEFAULT_TREES, PARAM_SPECS, TreeParams, specs_for
from spark_cgdt.core.table.columns import ColumnFinder
from spark_cgdt.core.table.dictionaries import USE_REGRESSION
from spark_cgdt.core.table.frames import column_to_arrow, to_arrow
from spark_cgdt.model import LocalModel, for_users


def _initialiser(task: str, is_forest: bool) -> Any:
    """Return an `__init__` with a signature, which is where scikit-learn looks for the parameters."""
    defaults = {name: spec.default for name, spec in specs_for(task, is_forest).items()} | {"n_jobs": None}
    defaults |= {"num_trees": DEFAULT_TREES} if is_forest else {}
    del defaults["label_col"], defaults["weight_col"]
    signature = Signature(
        [
            Parameter("self", Parameter.POSITIONAL_OR_KEYWORD),
            Parameter("algorithm", Parameter.POSITIONAL_OR_KEYWORD, default=defaults.pop("algorithm")),
            *(Parameter(name, Parameter.KEYWORD_ONLY, default=value) for name, value in defaults.items()),
        ]
    )

    def __init__(*arguments: Any, **keywords: Any) -> None:
        given = signature.bind(*arguments, **keywords)
        given.apply_defaults()
        vars(given.arguments.pop("self")).update(given.arguments)

    __init__.__signature__ = signature  # type: ignore[attr-defined]
    return __init__


class _Learner(BaseEstimator):
    _task: str
    _is_forest: bool

    def __init_subclass__(cls, task: str | None = None, is_forest: bool = False) -> None:
        super().__init_subclass__()
        if task:
            cls._task, cls._is_forest = task, is_forest
            cls.__init__ = _initialiser(task, is_forest)  # type: ignore[method-assign]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        # A refit may set fewer attributes than the previous fit did.
        for name in ("oob_score_", "feature_names_in_"):
            self.__dict__.pop(name, None)
        settings = self.get_params()
        n_jobs = settings.pop("n_jobs")
        params = TreeParams(
            task=self._task, **{name: settings[name] for name in settings.keys() & PARAM_SPECS}
        )
        params = replace(params, num_trees=params.num_trees or DEFAULT_TREES) if self._is_forest else params
        if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
            raise ParamError(f"n_jobs must be a number of threads, or -1 for one per core, not {n_jobs!r}.")
        table = to_arrow(X) if _has_names(X) else None
        if table is None:
            table = _array_to_arrow(self._checked_array(X, reset=True))
        else:
            self.feature_names_in_, self.n_features_in_ = (
                np.array(table.column_names, object),
                table.num_columns,
            )
        columns, labels = table.column_names, self._labels(y)
        table, label = _with_column(table, str(getattr(y, "name", None) or "label"), labels, "y")
        params = replace(params, label_col=label)
        if sample_weight is not None:
            weights = check_array(
                sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight"
            )
            if weights.ndim != 1 or not weights.any():
                raise DataError(
                    "sample_weight must be one number per row, and the weights must not all be zero."
                )
            table, weight = _with_column(table, "sample_weight", pa.array(weights), "sample_weight")
            params = replace(params, weight_col=weight)

        model = for_users(fit_table(table, params, joblib.effective_n_jobs(n_jobs or -1)))
        log_warnings(model)
        setattr(self, "forest_" if self._is_forest else "tree_", model)
        if model.classes:
            self.classes_ = np.array(model.classes, _label_dtype(y, labels))
        if model.out_of_bag:
            self.oob_score_ = model.out_of_bag["accuracy" if model.classes else "r2"]
        self.feature_importances_ = np.array([model.feature_importances.get(name, 0.0) for name in columns])
        return self

    def _labels(self, y: Any) -> pa.Array | pa.ChunkedArray:
        if isinstance(y, pa.Array | pa.ChunkedArray):
            return y
        if y is None:
            raise DataError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        if not hasattr(y, "iloc") or y.ndim != 1:
            y = column_or_1d(y, warn=True)
            if y.dtype.kind == "f" and self._task == "classification":
                try:
                    check_classification_targets(y)
                except ValueError as error:
                    raise DataError(f"{error} {USE_REGRESSION}") from None
        return column_to_arrow(y, "y")

    @property
    def _fitted(self) -> LocalModel:
        check_is_fitted(self)
        return getattr(self, "forest_" if self._is_forest else "tree_")

    def _table(self, X: Any) -> Any:
        """Named columns are matched by name."""
        names = getattr(self, "feature_names_in_", None)
        if names is not None and _has_names(X):
            return X
        table = _array_to_arrow(self._checked_array(X, reset=False))
        return table if names is None else table.rename_columns(list(names))

    def apply(self, X: Any) -> np.ndarray:
        """Return the id of the node at which each row stops; for a forest, with axes (row, tree)."""
        return self._fitted.predict_leaf(self._table(X))

    def _checked_array(self, X: Any, reset: bool) -> Any:
        if hasattr(X, "iloc"):  # a frame without names keeps its columns' own types
            return validate_data(self, X, reset=reset, skip_check_array=True)
        # NumPy would turn the numbers of a mixed list into text.
        is_mixed = isinstance(X, list) and np.asarray(X).dtype.kind == "U"
        return validate_data(
            self, np.array(X, object) if is_mixed else X, reset=reset, dtype=None, ensure_all_finite=False
        )


class _Classifier(ClassifierMixin, _Learner):
    def predict(self, X: Any) -> np.ndarray:
        places = self._fitted._by_row(self._table(X), "classes")
        return self.classes_[places]

    def predict_proba(self, X: Any) -> np.ndarray:
        return self._fitted.predict_proba(self._table(X))


class _Regressor(RegressorMixin, _Learner):
    def predict(self, X: Any) -> np.ndarray:
        return self._fitted.predict(self._table(X))


class CGDTClassifier(_Classifier, task="classification"):
    """A decision tree for pandas frames, Arrow tables and NumPy arrays. The fitted TreeModel is `tree_`."""


class CGDTForestClassifier(_Classifier, task="classification", is_forest=True):
    """A random forest of such trees. The fitted ForestModel is `forest_`."""


class CGDTRegressor(_Regressor, task="regression"):
    """A tree that predicts a number. The fitted TreeModel is `tree_`."""


class CGDTForestRegressor(_Regressor, task="regression", is_forest=True):
    """A random forest that predicts a number. The fitted ForestModel is `forest_`."""


def _has_names(X: Any) -> bool:
    if hasattr(X, "iloc"):
        return X.ndim == 2 and all(isinstance(name, str) for name in X.columns)
    return hasattr(X, "__arrow_c_stream__")


def _array_to_arrow(X: Any) -> pa.Table:
    columns = X.iloc if hasattr(X, "iloc") else X
    return pa.table(
        {f"x{place}": column_to_arrow(columns[:, place], f"x{place}") for place in range(X.shape[1])}
    )


def _label_dtype(y: Any, labels: pa.Array | pa.ChunkedArray) -> Any:
    label_type = labels.type.value_type if pa.types.is_dictionary(labels.type) else labels.type
    if pa.types.is_primitive(label_type):
        return label_type.to_pandas_dtype()
    return y.dtype if isinstance(y, np.ndarray) else object


def _with_column(table: pa.Table, name: str, values: Any, argument: str) -> tuple[pa.Table, str]:
    if len(values) != table.num_rows:
        raise DataError(
            f"X has {table.num_rows:,} rows, but {argument} has {len(values):,}. They must match."
        )
    taken = ColumnFinder(table.column_names)
    while name in taken:
        name += "_"
    return table.append_column(name, values), name
