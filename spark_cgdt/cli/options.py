"""What each command can be told. An option is both a flag and a key of the config file."""

import contextlib
import csv
from collections.abc import Iterator, Mapping
from dataclasses import Field, dataclass, replace
from typing import Any

from spark_cgdt.core.params import (
    NAMES,
    NOT_NEGATIVE,
    OVERWRITE_MODE,
    PARAM_SPECS,
    PRESETS,
    THRESHOLD,
    Accepts,
    one_of,
    whole,
)
from spark_cgdt.export import FORMATS
from spark_cgdt.spark.read.csv.options import CSV_SPECS, SWITCH


@dataclass(frozen=True)
class Option:
    name: str
    accepts: Accepts
    doc: str
    metavar: str = "VALUE"
    required: bool = False
    aliases: tuple[str, ...] = ()

    @property
    def flag(self) -> str:
        return "--" + self.name.replace("_", "-")

    def of_text(self, text: str) -> Any:
        """Return the first reading of a flag's text that the option accepts."""
        accepted = (value for value in _readings(text) if self.accepts.parse(value) is not None)
        return self.accepts.check(next(accepted, text), self.flag)


def _readings(text: str) -> Iterator[Any]:
    yield text
    for number in (int, float):
        with contextlib.suppress(ValueError):
            yield number(text)
    with contextlib.suppress(csv.Error, ValueError):
        items = next(csv.reader([text], skipinitialspace=True))
        yield items
        yield {key: float(value) for key, value in (item.rsplit("=", 1) for item in items)}


def _parse_spark_conf(value: Any) -> dict[str, str] | None:
    if isinstance(value, tuple):
        return dict(item.split("=", 1) for item in value) if all("=" in item[1:] for item in value) else None
    if not isinstance(value, Mapping):
        return None
    # TOML reads the dots of an unquoted spark.driver.memory as nested tables.
    conf, pending = {}, list(value.items())
    while pending:
        key, entry = pending.pop()
        if isinstance(entry, Mapping):
            pending += [(f"{key}.{inner}", deeper) for inner, deeper in entry.items()]
        elif isinstance(entry, str | int | float) and "\0" not in f"{key}{entry}":
            conf[key] = str(entry).lower() if isinstance(entry, bool) else str(entry)
        else:
            return None
    return conf


COMPARED = (*PRESETS, "forest")


def _parse_algorithms(value: Any) -> tuple[str, ...] | None:
    chosen = tuple(dict.fromkeys(name.lower() for name in NAMES.parse(value) or ()))
    return chosen if chosen and set(chosen) <= set(COMPARED) else None


PAIRS = Accepts("Spark settings, each as KEY=VALUE", _parse_spark_conf)
_TEXT = Accepts("text", lambda value: value if isinstance(value, str) else None)
_LABEL = Accepts("a label", lambda value: value if isinstance(value, str | int) else None)
_PLACE = Accepts(
    "text that is not empty", lambda value: value if _TEXT.parse(value) and "\0" not in value else None
)


def _choice(name: str, doc: str, *choices: str) -> Option:
    return Option(name, one_of(*choices), doc, "|".join(choices))


def _path(name: str, doc: str, required: bool = True) -> Option:
    return Option(name, _PLACE, doc, "PATH", required)


def _of_field(spec: Field[Any]) -> Option:
    accepts, doc = spec.metadata["accepts"], spec.metadata["doc"]
    if spec.default not in (None, ()) and accepts is not SWITCH:
        doc += f" Default: {spec.default}."
    if spec.name == "label_col":
        return Option("label", accepts, doc, "COLUMN", aliases=(spec.name,))
    if accepts.description.startswith("one of") and ", or " not in accepts.description:
        return Option(spec.name, accepts, doc, "|".join(accepts.description.split("'")[1::2]))
    metavar = {"threshold": "LABEL=P", "monotone_constraints": "A=1,B=-1"}.get(spec.name, "VALUE")
    return Option(spec.name, accepts, doc, "A,B,..." if accepts is NAMES else metavar)


def _output_column(name: str, doc: str) -> Option:
    return Option(f"{name}_col", _TEXT, doc, "NAME")


_INPUT = _path("input", "A Parquet, CSV or Delta file or folder, or the name of a catalog table.")
_FORMAT = _choice("format", "What the input is. Default: detected.", "parquet", "csv", "delta", "table")
_WHERE = Option("where", _PLACE, "Only the rows that meet this Spark SQL condition.", "SQL")
_THRESHOLD = Option(
    "threshold", THRESHOLD, "Predict this label from this probability up, whatever was saved.", "LABEL=P"
)
_WEIGHT_COL = Option(
    "weight_col", _TEXT, "Evaluate with these row weights; '' means none. Default: as in training.", "COLUMN"
)
_MODEL = _path("model", "The saved model.")
_OVERWRITE = Option("overwrite", SWITCH, "Replace the output if it exists.")
_JSON = Option("json", SWITCH, "Print the result as JSON.")
_DEPTH = Option("max_depth", whole(0), "Hide the nodes below this depth.", "N")
_ONE_TREE = Option("tree", whole(0), "Of a forest, only this tree. The first is 0.", "N")

TREE = tuple(map(_of_field, PARAM_SPECS.values()))
CSV = tuple(map(_of_field, CSV_SPECS.values()))
OUTPUT_COLUMNS = (
    _output_column("prediction", "The column of predictions. Default: prediction."),
    _output_column("probability", "The column of probabilities; '' leaves it out. Default: probability."),
    _output_column("leaf", "Add the id of the node at which each row stops."),
    _output_column("covered", "Add whether each row reaches a leaf."),
    _output_column("reason", "Add the conditions that led to each prediction."),
    _output_column("contributions", "Add each column's SHAP contribution."),
    _output_column("variance", "Add the variance of the label at each row's leaf, for a regression tree."),
)
SPARK = (
    Option("master", _PLACE, "The Spark master. Default: spark-submit's, or local[*].", "URL"),
    Option("remote", _PLACE, "A Spark Connect server to use instead.", "URL"),
    Option("conf", PAIRS, "A Spark setting. May be repeated.", "KEY=VALUE"),
    Option("verbose", SWITCH, "Show Spark's logs, and the traceback of any error."),
)

# By command, the options under each heading of its help.
COMMANDS: dict[str, dict[str, tuple[Option, ...]]] = {
    "train": {
        "Options": (_INPUT, _FORMAT, _WHERE, _path("model", "Where to save the model."), _OVERWRITE),
        "Tree": TREE,
        "CSV input": CSV,
        "Spark": (
            *SPARK,
            _path("checkpoint_dir", "A folder to save progress in, from which a rerun goes on.", False),
            _path("staging_dir", "A folder for the encoded rows, where Spark cannot cache them.", False),
        ),
    },
    "score": {
        "Options": (
            _INPUT,
            _FORMAT,
            _WHERE,
            _MODEL,
            _path("output", "The Parquet folder to write."),
            _OVERWRITE,
            Option(
                "overwrite_mode",
                OVERWRITE_MODE,
                "What --overwrite replaces: the whole table, or only the partitions that this run writes.",
                "table|partitions",
            ),
            _THRESHOLD,
            Option("keep_cols", NAMES, "The input columns to write. Default: all.", "A,B,..."),
            Option("partition_by", NAMES, "Write a table that is partitioned by these columns.", "A,B,..."),
            Option(
                "max_drift",
                NOT_NEGATIVE,
                "Fail, and publish nothing, if a column's or the scores' PSI is above this and significant.",
                "X",
            ),
            Option(
                "drift_exclude_cols", NAMES, "Report these columns' drift, but never fail on it.", "A,B,..."
            ),
            _JSON,
        ),
        "Added columns": OUTPUT_COLUMNS,
        "CSV input": CSV,
        "Spark": SPARK,
    },
    "evaluate": {
        "Options": (
            _INPUT,
            _FORMAT,
            _WHERE,
            _MODEL,
            Option(
                "label", _TEXT, "The true labels. Default: as in training.", "COLUMN", aliases=("label_col",)
            ),
            _WEIGHT_COL,
            _THRESHOLD,
            _path("against", "A second model, to set beside the first.", False),
            _JSON,
        ),
        "CSV input": CSV,
        "Spark": SPARK,
    },
    "show": {"Options": (_MODEL, _DEPTH, _ONE_TREE), "Spark": SPARK},
    "export": {
        "Options": (
            _MODEL,
            replace(_choice("format", "What to write; rules is CSV.", *FORMATS), required=True),
            _path("output", "The local file to write. Default: standard output.", False),
            _OVERWRITE,
            _ONE_TREE,
            _choice("dialect", "For sql. Default: spark.", "spark", "duckdb", "postgres"),
            Option("probability_of", _LABEL, "For sql: give this class's probability.", "LABEL"),
            Option("leaf", SWITCH, "For sql: give the id of the leaf."),
            _THRESHOLD,
            replace(_DEPTH, doc="For dot and text: hide the nodes below this depth."),
            _path(
                "evaluate_on", "For html and rules: add an evaluation on this table. It needs Spark.", False
            ),
            _WEIGHT_COL,
        ),
        "CSV input": CSV,
        "Spark": SPARK,
    },
    "compare": {
        "Options": (
            _INPUT,
            _FORMAT,
            _WHERE,
            Option(
                "algorithms",
                Accepts("a list of presets: " + ", ".join(COMPARED), _parse_algorithms),
                "The presets to compare; 'forest' is a forest of auto's. Default: all.",
                "A,B,...",
            ),
            Option("folds", whole(2, 1000), "How many cross-validation folds. Default: 5.", "N"),
            Option(
                "max_rows", whole(2, 2**31 - 1), "Sample a larger table down to about this many rows.", "N"
            ),
            _JSON,
        ),
        "Tree": tuple(option for option in TREE if option.name != "algorithm"),
        "CSV input": CSV,
        "Spark": SPARK,
    },
    "compile": {},
}


def options_of(command: str) -> list[Option]:
    return [option for group in COMMANDS[command].values() for option in group]
