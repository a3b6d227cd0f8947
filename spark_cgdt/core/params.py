"""The one parameter object. Spark Params, scikit-learn arguments, flags and TOML keys derive from it."""

import contextlib
import math
import numbers
from collections.abc import Callable, Iterable, Mapping
from dataclasses import Field, dataclass, field, fields, replace
from typing import Any

from spark_cgdt.core.errors import ParamError, suggest
from spark_cgdt.core.kernels.criteria import CRITERIA
from spark_cgdt.core.limits import MAX_CATEGORIES, MAX_TREES

_PAPERS = {
    "splits": "multiway",
    "lookahead": "none",
    "pruning": "none",
    "search_penalty": 0.0,
    "min_category_rows": 1,
}
PRESETS: dict[str, dict[str, Any]] = {
    "auto": {
        "criterion": "gain",
        "splits": "binary",
        "lookahead": "impurity",
        "pruning": "auto",
        "search_penalty": 1.0,
        "min_category_rows": 2,
    },
    "cgdt": {**_PAPERS, "criterion": "gce"},
    "cgdidt": {**_PAPERS, "criterion": "gce", "lookahead": "convergence"},
    "iggi": {**_PAPERS, "criterion": "iggi"},
    "id3": {**_PAPERS, "criterion": "gain"},
}
# A forest averages away what the default tree guards against.
_AUTO_FOREST: dict[str, Any] = {"lookahead": "none", "pruning": "none"}
# As in MLlib, a share of the columns is rounded up.
SUBSET_STRATEGIES: dict[str, Callable[[int], float]] = {
    "all": float,
    "onethird": lambda n_features: n_features / 3,
    "sqrt": math.sqrt,
    "log2": math.log2,
}
DEFAULT_TREES = 100
LOOKAHEADS = ("none", "convergence", "impurity")


@dataclass(frozen=True)
class Accepts:
    """What a parameter takes: `parse` returns the tidy value, or None for a bad one."""

    description: str
    parse: Callable[[Any], Any]

    def __or__(self, other: "Accepts") -> "Accepts":
        def either(value: Any) -> Any:
            first = self.parse(value)
            return other.parse(value) if first is None else first

        return Accepts(f"{self.description}, or {other.description}", either)

    def check(self, value: Any, called: str) -> Any:
        """Return the tidy value, or raise ParamError about the setting `called`."""
        parsed = self.parse(value)
        if parsed is None:
            raise ParamError(f"{called} must be {self.description}, not {value!r:.200}.")
        return parsed


def one_of(*options: str) -> Accepts:
    def parse(value: Any) -> str | None:
        return value.lower() if isinstance(value, str) and value.lower() in options else None

    return Accepts(("one of " if len(options) > 1 else "") + ", ".join(map(repr, options)), parse)


OVERWRITE_MODE = one_of("table", "partitions")


def whole(low: int, high: int = 2**63 - 1) -> Accepts:
    def parse(value: Any) -> int | None:
        is_whole = isinstance(value, numbers.Real) and not isinstance(value, bool) and value % 1 == 0
        return int(value) if is_whole and low <= value <= high else None

    span = f" from {low:,} to {high:,}" if high < 2**63 - 1 else f" of at least {low}" if low >= 0 else ""
    return Accepts("a whole number" + span, parse)


def _number(description: str, holds: Callable[[float], bool]) -> Accepts:
    def parse(value: Any) -> float | None:
        in_range = isinstance(value, numbers.Real) and abs(value) < 1e300  # type: ignore[operator]
        return float(value) if in_range and not isinstance(value, bool) and holds(value) else None

    return Accepts(description, parse)


def _parse_names(value: Any) -> tuple[str, ...] | None:
    if isinstance(value, str | Mapping) or not isinstance(value, Iterable):
        return None
    names = tuple(value)
    return tuple(map(str, names)) if all(isinstance(name, str) for name in names) else None


def _parse_class_weights(value: Any) -> dict[Any, float] | None:
    if not isinstance(value, Mapping):
        return None
    weights = {label: _POSITIVE.parse(weight) for label, weight in value.items()}
    return None if None in weights.values() else weights


def _parse_thresholds(value: Any) -> tuple[float, ...] | None:
    given = value.toArray() if hasattr(value, "toArray") else value
    values: Any = tuple(map(NOT_NEGATIVE.parse, given)) if isinstance(given, Iterable) else (None,)
    return None if None in values or values.count(0) > 1 else values


def _parse_directions(value: Any) -> dict[str, int] | None:
    if not isinstance(value, Mapping) or not all(isinstance(name, str) for name in value):
        return None
    is_sound = all(whole(-1, 1).parse(sign) is not None for sign in value.values())
    return {name: int(value[name]) for name in sorted(value)} if is_sound else None


def _parse_threshold(value: Any) -> dict[Any, float] | None:
    with contextlib.suppress(ValueError):
        if isinstance(value, str):
            label, share = value.rsplit("=", 1)
            value = {label: float(share)}
    is_one = isinstance(value, Mapping) and len(value) == 1
    is_sound = is_one and _SHARE.parse(*value.values()) is not None
    return {label: float(share) for label, share in value.items()} if is_sound else None


def _parse_subset(value: Any) -> str | None:
    """MLlib takes text, in which "1" is one column and "1.0" all of them."""
    text = str(value).lower()
    with contextlib.suppress(ValueError):
        return text if (int(text) > 0 if text.isdecimal() else 0 < float(text) <= 1) else None
    return text if text in ("auto", *SUBSET_STRATEGIES) else None


_SUBSET = Accepts(
    f"one of {', '.join(map(repr, ['auto', *SUBSET_STRATEGIES]))}, or a share or a number of columns",
    _parse_subset,
)
_YES_OR_NO = Accepts("true or false", lambda value: {"true": True, "false": False}.get(str(value).lower()))
_SHARE = _number("a number above 0 and at most 1", lambda value: 0 < value <= 1)
THRESHOLD = Accepts("one label with a probability above 0, as in yes=0.15 or {'yes': 0.15}", _parse_threshold)
THRESHOLDS = Accepts("a number above 0 for each class (one may be 0)", _parse_thresholds)
_NAME = Accepts("a column name", lambda value: value if isinstance(value, str) else None)
NAMES = Accepts("a list of column names", _parse_names)
_POSITIVE = _number("a number above 0", lambda value: value > 0)
NOT_NEGATIVE = _number("a number of at least 0", lambda value: value >= 0)


def param(default: Any, accepts: Accepts, doc: str, only: str | None = None) -> Any:
    """A parameter may be `only` for "classification" or for a "forest"."""
    return field(default=default, metadata={"accepts": accepts, "doc": doc, "only": only})


def camel_case(name: str) -> str:
    """Return the Spark spelling of a parameter's name: `max_depth` is `maxDepth`."""
    first, *rest = name.split("_")
    return first + "".join("MB" if word == "mb" else word.title() for word in rest)


@dataclass(frozen=True)
class TreeParams:
    """Everything that steers a fit. None means unset: no limit, or whatever the preset says."""

    label_col: str = param("label", _NAME, "The column to predict.")
    task: str = param("classification", one_of("classification", "regression"), "Classes or a number.")
    feature_cols: tuple[str, ...] | None = param(
        None, NAMES, "The columns to learn from. Default: all but the label, the weight and the outputs."
    )
    exclude_cols: tuple[str, ...] | None = param(None, NAMES, "Columns that are no features.")
    categorical_cols: tuple[str, ...] | None = param(None, NAMES, "Numeric columns to treat as categories.")
    weight_col: str | None = param(None, _NAME, "Row weights. A weight of 3 equals three copies of the row.")
    group_col: str | None = param(
        None, _NAME, "Rows that share its value are one entity, which validation keeps together."
    )
    class_weight: str | Mapping[Any, float] | None = param(
        None,
        one_of("balanced") | Accepts("a mapping from label to a weight above 0", _parse_class_weights),
        "'balanced', or a mapping from label to weight.",
        only="classification",
    )
    threshold: Mapping[Any, float] | None = param(
        None, THRESHOLD, "Of two classes, predict this label from this probability up.", only="classification"
    )
    monotone_constraints: Mapping[str, int] | None = param(
        None,
        Accepts("a mapping from column to 1 or -1, as in income=1,debt=-1", _parse_directions),
        "Columns with which the number, or the last class's probability, never falls (1) or rises (-1).",
    )
    algorithm: str = param("auto", one_of(*PRESETS), "A preset; the other parameters override it.")
    criterion: str | None = param(None, one_of(*CRITERIA), "How splits are scored. Default: by preset.")
    splits: str | None = param(
        None, one_of("multiway", "binary"), "A branch per value, or two branches. Default: by preset."
    )
    lookahead: str | None = param(
        None, one_of(*LOOKAHEADS), "How candidates are compared two levels down. Default: by preset."
    )
    pruning: str | None = param(
        None, one_of("none", "auto"), "'auto' prunes and smooths by validation. Default: by preset."
    )
    max_depth: int | None = param(None, whole(0), "The deepest level; the root has depth 0.")
    max_leaves: int | None = param(None, whole(1), "The most leaves; the most useful splits are kept.")
    min_instances_per_node: int = param(1, whole(1), "The fewest rows (total weight) in any branch.")
    min_info_gain: float = param(
        0.0, NOT_NEGATIVE, "The least gain of a split: in bits, in Gini under that criterion, or in variance."
    )
    max_bins: int | None = param(
        None,
        whole(2, MAX_CATEGORIES),
        "Bins per numeric column. Default: 255 quantiles, or 10 of equal width for multiway splits.",
    )
    min_category_rows: int | None = param(
        None, whole(1), "Rarer categories of a column with many are pooled into one. Default: by preset."
    )
    peak: str | float = param(
        "dataset",
        one_of("dataset", "attribute") | _number("a number between 0 and 1", lambda value: 0 < value < 1),
        "Where the GCE kernel peaks: 'dataset', 'attribute' or the peak itself.",
        only="classification",
    )
    lookahead_window: float = param(
        0.1,
        _number("a number from 0 to 0.5", lambda value: 0 <= value <= 0.5),
        "The convergence lookahead tries splits that score within this share of the best.",
        only="classification",
    )
    lookahead_scope: str = param(
        "all",
        one_of("all", "until_agreement"),
        "'until_agreement' ends lookahead below a node where it chose the best-scoring split.",
    )
    lookahead_candidates: int = param(
        5, whole(1, 1000), "How many splits the impurity lookahead tries in large nodes."
    )
    search_penalty: float | None = param(
        None, NOT_NEGATIVE, "Scales the handicap of columns that offer many splits. Default: by preset."
    )
    pruning_strength: float | None = param(
        None, NOT_NEGATIVE, "What each extra leaf must gain under pruning. Default: by validation."
    )
    smoothing: float | None = param(
        None,
        NOT_NEGATIVE,
        "Splits of about this many rows move probabilities half way. Default: with pruning.",
    )
    num_trees: int | None = param(None, whole(1, MAX_TREES), "The trees of a forest.", only="forest")
    feature_subset_strategy: str = param("auto", _SUBSET, "The columns that a node may use.", only="forest")
    subsampling_rate: float = param(
        1.0,
        _SHARE,
        "The rows drawn for each tree, as a share of the table's.",
        only="forest",
    )
    bootstrap: bool = param(True, _YES_OR_NO, "Whether a tree may draw a row several times.", only="forest")
    seed: int = param(0, whole(-(2**63)), "Seeds the validation folds, and a forest's draws.")
    handoff_rows: int | None = param(
        None,
        whole(0),
        "Nodes with at most this many rows are finished in one place. Never changes the tree.",
    )
    max_memory_in_mb: int = param(
        128, whole(1), "The budget for the counts of one pass. Never changes the tree."
    )

    def __post_init__(self) -> None:
        for spec in fields(self):
            object.__setattr__(self, spec.name, check_param(spec.name, getattr(self, spec.name)))

    @property
    def pools_rare_values(self) -> bool:
        return (self.min_category_rows or 1) > 1

    @property
    def is_regression(self) -> bool:
        return self.task == "regression"

    @property
    def counts_nats(self) -> bool:
        """Whether gains are held against what chance would give."""
        return self.pruning == "auto" or self.initial_search_penalty > 0 or self.lookahead == "impurity"

    @property
    def tunes_forest(self) -> bool:
        """Whether out-of-bag error is to choose featureSubsetStrategy and searchPenalty."""
        is_auto_forest = self.num_trees is not None and self.algorithm == "auto"
        return is_auto_forest and self.feature_subset_strategy == "auto" and self.search_penalty is None

    @property
    def initial_search_penalty(self) -> float:
        """The search penalty before any tuning."""
        return PRESETS["auto"]["search_penalty"] if self.tunes_forest else self.search_penalty or 0.0

    @property
    def weighs_evidence(self) -> bool:
        """Whether anything depends on how many observations a node has, and not on its shares alone."""
        return self.counts_nats or self.num_trees is not None

    def resolved(self) -> "TreeParams":
        """Return a copy in which the preset has filled what was left unset."""
        preset = PRESETS[self.algorithm] | (
            _AUTO_FOREST if self.num_trees and self.algorithm == "auto" else {}
        )
        if self.tunes_forest:
            del preset["search_penalty"]
        filled = replace(self, **{key: value for key, value in preset.items() if getattr(self, key) is None})
        filled._check_kind()
        return replace(filled, max_bins=self.max_bins or (255 if filled.splits == "binary" else 10))

    def of_one_tree(self) -> "TreeParams":
        own = specs_for(self.task, is_forest=False)
        return TreeParams(task=self.task, **{name: getattr(self, name) for name in own})

    def _check_kind(self) -> None:
        own = specs_for(self.task, self.num_trees is not None)
        for name, spec in PARAM_SPECS.items():
            if name not in (*own, "task") and getattr(self, name) != spec.default:
                remedy = "Set numTrees too" if spec.metadata["only"] == "forest" else "Leave it out"
                raise ParamError(f"{camel_case(name)} is for {_KINDS[spec.metadata['only']]}. {remedy}.")
        if self.monotone_constraints and self.splits != "binary":
            raise ParamError("monotoneConstraints needs two-way splits. Set splits='binary'.")
        for name, allowed in _FOR_REGRESSION.items() if self.is_regression else ():
            if (value := getattr(self, name)) not in allowed:
                raise ParamError(
                    f"{name}={value!r} is for classes. Regression makes two-way splits by squared error: "
                    f"leave {name} out."
                )


PARAM_SPECS = {spec.name: spec for spec in fields(TreeParams)}
_KINDS = {"forest": "a forest", "classification": "classification, not regression"}
_FOR_REGRESSION = {
    "algorithm": ("auto",),
    "criterion": ("gain",),
    "splits": ("binary",),
    "lookahead": ("none", "impurity"),
}


def specs_for(task: str, is_forest: bool) -> dict[str, Field[Any]]:
    """Return the parameters of one kind of estimator, whose class says what its task is."""
    kinds = None, task, "forest" if is_forest else None
    return {
        name: spec for name, spec in PARAM_SPECS.items() if spec.metadata["only"] in kinds and name != "task"
    }


def check_param(name: str, value: Any) -> Any:
    """Return the tidy form of one parameter's value, or raise ParamError."""
    spec = PARAM_SPECS.get(name)
    if spec is None:
        raise ParamError(f"There is no parameter {name!r}.{suggest(name, PARAM_SPECS)}")
    if value is None:
        return spec.default
    return spec.metadata["accepts"].check(value, camel_case(name))
