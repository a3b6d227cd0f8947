"""What each command does. A workflow takes checked settings and returns the text of its result.

The engine is imported inside the functions: cheap mistakes come first, and the JVM starts during the import.
"""

import os
import uuid
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from spark_cgdt.cli import reports
from spark_cgdt.cli.checks import check_scorable, check_training, require
from spark_cgdt.cli.config import MAX_CONFIG_BYTES, Settings, chosen, tree_params
from spark_cgdt.cli.inputs import Input
from spark_cgdt.cli.options import COMPARED, CSV, OUTPUT_COLUMNS
from spark_cgdt.cli.progress import Progress
from spark_cgdt.cli.session import Session, has_scheme
from spark_cgdt.core.errors import ParamError, PathError
from spark_cgdt.core.params import TreeParams
from spark_cgdt.export.printing import printable
from spark_cgdt.storage import check_target, load_model, read_bytes, save_model
from spark_cgdt.storage.files import local_form
from spark_cgdt.storage.guards import PARTITIONED_TABLE

if TYPE_CHECKING:
    from spark_cgdt.core.model.evaluating import AnyEvaluation
    from spark_cgdt.model import LocalModel
    from spark_cgdt.spark.read.tables import Table

# What `compare` brings to the driver by default.
_COMPARE_ROWS, _COMPARE_CELLS = 200_000, 10_000_000
_EXPORT_OPTIONS = {
    "dialect": "sql",
    "probability_of": "sql",
    "max_depth": "dot or text",
    "leaf": "sql",
    "evaluate_on": "html or rules",
    "weight_col": "html or rules",
}


def read_config(path: str, session: Session) -> bytes:
    """A path without a scheme is on this machine, where spark-submit's --files puts it too."""
    return read_bytes(path, session.spark() if has_scheme(path) else None, MAX_CONFIG_BYTES + 1)


def train(settings: Settings, session: Session, progress: Progress) -> str:
    """Learn a tree or a forest from a table, and save it."""
    params, source, target = tree_params(settings), _input(settings), settings["model"]
    overwrite, protected = settings.get("overwrite", False), [source.location]
    check_training(source.check_early(session), params)
    engine = "spark_cgdt.spark.fitting:compile_in_background"
    check_target(target, overwrite, session.spark_for(target, engine), protected, "model")
    table = _open_for_training(source, params, session, progress, engine)
    from spark_cgdt.core.grow.observer import Observer
    from spark_cgdt.spark.fitting import fit

    class Reporter(Observer):
        on_step = staticmethod(progress.step)

    tree = fit(
        table,
        params,
        Reporter(),
        outputs=_list_output_columns(params),
        staging_dir=settings.get("staging_dir"),
        checkpoint_dir=settings.get("checkpoint_dir"),
        cross_validates=True,
    )
    save_model(tree, target, overwrite, table.spark, protected)
    return reports.of_model(tree, saved_to=target)


def score(settings: Settings, session: Session, progress: Progress) -> str:
    """Add predictions to a table, and write it as Parquet."""
    source, output, engine = _input(settings), settings["output"], "spark_cgdt.spark.score.files"
    overwrite, protected = settings.get("overwrite", False), [source.location, settings["model"]]
    schema = source.check_early(session)
    overwrite_mode = settings.get("overwrite_mode")
    kind = PARTITIONED_TABLE if overwrite_mode == "partitions" else "Parquet table"
    check_target(output, overwrite, session.spark_for(output, engine), protected, kind)
    model = _with_threshold(_load(settings["model"], session), settings)
    from spark_cgdt.spark.score.layout import TableLayout
    from spark_cgdt.spark.score.outputs import OutputColumns
    from spark_cgdt.spark.score.watching import DriftCheck

    columns = OutputColumns(
        **{key.removesuffix("_col"): name for key, name in chosen(settings, OUTPUT_COLUMNS).items()}
    ).for_model(model)
    keep_cols, partition_by = settings.get("keep_cols"), settings.get("partition_by", ())
    drift_check = DriftCheck.from_options(
        model, settings.get("max_drift"), settings.get("drift_exclude_cols")
    )
    check_scorable(schema, model)
    if schema is not None:
        columns.check_free(
            TableLayout.of(schema, list(columns.wanted.values()), keep_cols, partition_by).kept
        )
    table = _open(source, session, progress, engine, model=model)
    from spark_cgdt.spark.score.files import Writing, score_to_parquet

    progress.stage("scoring")
    options = Writing(overwrite, overwrite_mode, keep_cols, partition_by)
    summary = score_to_parquet(model, table, output, columns, options, drift_check, protected)
    return reports.of_scores(summary, model, output, settings.get("json", False))


def evaluate(settings: Settings, session: Session, progress: Progress) -> str:
    """Measure a model on a table that has the true labels."""
    source, label, as_json = _input(settings), settings.get("label"), settings.get("json", False)
    schema, paths = (
        source.check_early(session),
        list(filter(None, (settings["model"], settings.get("against")))),
    )
    models = [_with_threshold(_load(path, session), settings) for path in paths]
    if len({model.params.task for model in models}) > 1:
        raise ParamError(
            "One model predicts classes and the other a number. Give --against one of the same kind."
        )
    label = label or models[0].label.name
    for model in models:
        _check_measurable(schema, model, label)
    require(schema, [settings.get("weight_col")], "to use as weights")
    first = _evaluate(models[0], source, label, settings.get("weight_col"), session, progress)
    # Both models are measured with the same weights.
    weight_col = first.weight_col or ""
    evaluations = [
        first,
        *(_evaluate(model, source, label, weight_col, session, progress) for model in models[1:]),
    ]
    if len(models) == 1:
        return reports.of_evaluation(evaluations[0], as_json)
    return reports.of_two_evaluations(evaluations, paths, as_json)


def show(settings: Settings, session: Session, progress: Progress) -> str:
    """Print a model's tree, or a forest's importances. It needs no Java."""
    model = _one_tree(_load_locally(settings["model"], session), settings)
    shown = reports.of_importances(model) if model.is_forest else model.to_text(settings.get("max_depth"))
    return f"{reports.of_model(model)}\n\n{shown}"


def export(settings: Settings, session: Session, progress: Progress) -> str:
    """Write a model as SQL, PMML, DOT, HTML, rules or text. It needs no Java."""
    from spark_cgdt.export import render

    options = {name: settings[name] for name in _EXPORT_OPTIONS if name in settings}
    for name in options:
        if settings["format"] not in _EXPORT_OPTIONS[name].split():
            raise ParamError(
                f"--{name.replace('_', '-')} is for --format {_EXPORT_OPTIONS[name]}. Leave it out."
            )
    output, table = settings.get("output"), options.pop("evaluate_on", None)
    weight_col = options.pop("weight_col", None)
    if weight_col is not None and not table:
        raise ParamError("--weight-col weights the rows of --evaluate-on. Pass both, or leave it out.")
    if output:
        _check_export_target(output, settings.get("overwrite", False), settings["model"], table)
    tree = _with_threshold(_one_tree(_load_locally(settings["model"], session), settings), settings)
    if table:
        source = Input(table, None, chosen(settings, CSV))
        _check_measurable(source.check_early(session), tree, tree.label.name)
        options["evaluation"] = _evaluate(tree, source, None, weight_col, session, progress)
    text = render(tree, settings["format"], **options)
    if not output:
        return text
    _write_whole(Path(output), text)
    return f"Wrote {printable(output)}"


def compare(settings: Settings, session: Session, progress: Progress) -> str:
    """Cross-validate the presets and a forest on a table, side by side.

    The fits run in this process, so a large table is sampled: to 200,000 rows, or 10 million cells if fewer.
    """
    params, source, folds = tree_params(settings), _input(settings), settings.get("folds", 5)
    check_training(source.check_early(session), params)
    table = _open_for_training(source, params, session, progress, "spark_cgdt.cli.compare").whole()
    import pyarrow as pa

    from spark_cgdt.cli.compare import compare as cross_validate
    from spark_cgdt.core.table.schema import choose_columns
    from spark_cgdt.spark.read.crossing import in_sql

    spec = choose_columns(table.schema, params, _list_output_columns(params))
    frame, all_rows = table.frame.selectExpr(*map(in_sql, spec.sources)), table.frame.count()
    max_rows = settings.get("max_rows") or min(_COMPARE_ROWS, _COMPARE_CELLS // len(spec.sources))
    if all_rows > max_rows:
        frame = frame.sample(fraction=max_rows / all_rows, seed=params.seed)
    if hasattr(type(frame), "toArrow"):
        rows = frame.toArrow()
    else:  # Spark 3.5
        rows = pa.Table.from_pandas(frame.toPandas(), pa.schema(map(table.schema.field, spec.sources)))
    # `rows` lacks the excluded columns.
    params = replace(params, feature_cols=tuple(column.source for column in spec.features), exclude_cols=None)
    comparisons = []
    for algorithm in settings.get("algorithms", ("auto", "forest") if params.is_regression else COMPARED):
        progress.stage(f"cross-validating {algorithm}")
        comparisons += cross_validate(rows, params, [algorithm], folds, params.seed)
    return reports.of_comparisons(
        comparisons, len(rows), all_rows, folds, params.weight_col, settings.get("json", False)
    )


def compile(settings: Settings, session: Session, progress: Progress) -> str:
    """Compile the kernels into the installed package, as in an image's build. It needs no Java."""
    from spark_cgdt.compiling import IN_PACKAGE, compile_into

    progress.stage("compiling")
    return f"Wrote {compile_into(IN_PACKAGE)} kernels to {printable(str(IN_PACKAGE))}"


def _list_output_columns(params: TreeParams) -> list[str]:
    """Return the default output columns of the Spark ML estimators. An earlier model's are no features."""
    return ["prediction"] if params.is_regression else ["prediction", "probability", "rawPrediction"]


def _input(settings: Settings) -> Input:
    return Input(settings["input"], settings.get("format"), chosen(settings, CSV), settings.get("where"))


def _open(source: Input, session: Session, progress: Progress, engine: str, **purpose: Any) -> "Table":
    progress.stage(f"reading {source.location}")
    return source.open(session.spark(engine), **purpose)


def _open_for_training(
    source: Input, params: TreeParams, session: Session, progress: Progress, engine: str
) -> "Table":
    columns = (
        params.feature_cols
        and not source.where
        and [
            *params.feature_cols,
            *filter(None, [params.weight_col, params.group_col]),
        ]
    ) or None
    if params.is_regression:  # its label is read as any number is, not as a class's name
        return _open(source, session, progress, engine, columns=columns and [*columns, params.label_col])
    return _open(source, session, progress, engine, label=params.label_col, columns=columns)


def _load(path: str, session: Session) -> "LocalModel":
    return load_model(path, session.spark_for(path, "spark_cgdt.model"))


def _load_locally(path: str, session: Session) -> "LocalModel":
    """Leave Spark alone if the model is on this machine, whatever cluster is configured."""
    return load_model(path) if os.path.exists(local_form(path) or "") else _load(path, session)


def _with_threshold(model: "LocalModel", settings: Settings) -> "LocalModel":
    return (
        model.with_threshold(*next(iter(settings["threshold"].items()))) if "threshold" in settings else model
    )


def _check_measurable(schema: Any, model: "LocalModel", label: str) -> None:
    check_scorable(schema, model)
    require(schema, [label], "with the true labels")


def _one_tree(model: "LocalModel", settings: Settings) -> "LocalModel":
    if (place := settings.get("tree")) is None:
        return model
    if place >= model.n_trees:
        raise ParamError(f"--tree must be from 0 to {model.n_trees - 1:,} for this model, not {place:,}.")
    return getattr(model, "trees", [model])[place]


def _evaluate(
    tree: "LocalModel",
    source: Input,
    label: str | None,
    weight_col: str | None,
    session: Session,
    progress: Progress,
) -> "AnyEvaluation":
    engine = "spark_cgdt.spark.score.evaluation"
    weight_name = tree.params.weight_col if weight_col is None else weight_col
    columns = [weight_name] if weight_name else None
    table = _open(
        source, session, progress, engine, model=tree, label=label or tree.label.name, columns=columns
    )
    from spark_cgdt.spark.score.evaluation import evaluate as evaluate_table

    progress.stage("evaluating")
    return evaluate_table(tree, table, label, weight_col, tree.params.weight_col)


def _check_export_target(output: str, overwrite: bool, model: str, table: str | None) -> None:
    target = Path(output).resolve()
    if has_scheme(output) or target.is_dir():
        raise PathError(f"{output} is not a file on this machine. Give --output the name of one.")
    if target.exists() and any(
        target.is_relative_to(Path(path).resolve()) for path in (model, table) if path
    ):
        raise PathError(f"{output} is part of the input. Choose another path.")
    if os.path.lexists(output) and not overwrite:
        raise PathError(f"{output} exists. Choose another path, or pass --overwrite to replace it.")


def _write_whole(path: Path, text: str) -> None:
    """Write a file so that a reader sees the old content or the new, never a part."""
    path = path.resolve()
    if path.exists() and not path.is_file():  # a device or a pipe must not be replaced
        path.write_bytes(text.encode())
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{uuid.uuid4().hex}")
    try:
        partial.write_bytes(text.encode())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
