"""Independent engines. Each scores a table by an export: (predictions, probabilities of `label`)."""

import importlib.util
import json
import math
import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

ROW = "row number"
# Unless this is set, real tables are sampled and Spark interprets long expressions, to keep the suite quick.
THOROUGH = bool(os.environ.get("SPARK_CGDT_THOROUGH"))


def require(found, what):
    """Return `found`. If it is None, skip the test, or fail it in CI, where nothing may be left out."""
    if found is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed")
    return found


def require_module(name):
    return importlib.import_module(require(importlib.util.find_spec(name), name).name)


def assert_agrees(engine, tree, table):
    predictions, probabilities = engine(tree, table, tree.classes[-1])
    assert list(predictions) == tree.predict(table).tolist()
    np.testing.assert_array_equal(probabilities, tree.predict_proba(table)[:, -1])


def _numbered(table):
    return table.append_column(ROW, pa.array(np.arange(len(table))))


def _query(tree, label, dialect):
    prediction, probability = tree.to_sql(dialect), tree.to_sql(dialect, probability_of=label)
    row = f"`{ROW}`" if dialect == "spark" else f'"{ROW}"'
    return f"SELECT {prediction} AS answer, {probability} AS share, {row} FROM scored"


def _in_row_order(rows):
    return list(zip(*sorted(rows, key=lambda row: row[2]), strict=True))[:2]


def on_spark(spark, folder):
    interpreter = spark.newSession()
    interpreter.conf.set("spark.sql.codegen.wholeStage", "false")
    interpreter.conf.set("spark.sql.codegen.factoryMode", "NO_CODEGEN")

    def score(tree, table, label):
        session = spark if THOROUGH or tree.n_nodes < 300 else interpreter
        # By Parquet, which holds any name, and keeps NaN apart from null.
        path = Path(tempfile.mkdtemp(dir=folder), "rows.parquet")
        pq.write_table(_numbered(table), path)
        session.read.parquet(str(path)).createOrReplaceTempView("scored")
        return _in_row_order(session.sql(_query(tree, label, "spark")).collect())

    return score


def on_duckdb(tree, table, label):
    with require_module("duckdb").connect() as connection:
        connection.register("scored", _numbered(table))
        return _in_row_order(connection.execute(_query(tree, label, "duckdb")).fetchall())


@contextmanager
def postgres_server():
    """Run a throwaway PostgreSQL on loopback, and yield a connection to it."""
    psycopg = require_module("psycopg")
    initdb = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=shutil.which("initdb"))
    programs = Path(require(initdb, "PostgreSQL")).parent
    user = "nobody" if os.getuid() == 0 else None  # the server refuses to run as root
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [programs / program, "-D", "data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        run("initdb", "-U", "tester", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
        options = f"-h 127.0.0.1 -p {port} -k '' -c fsync=off -c jit=off -c timezone=Asia/Kolkata"
        run("pg_ctl", "-w", "-l", "log", "-o", options, "start")
        try:
            with psycopg.connect(host="127.0.0.1", port=port, user="tester", dbname="postgres") as connection:
                yield connection
        finally:
            run("pg_ctl", "-m", "immediate", "stop")


def _postgres_type(data_type):
    if pa.types.is_timestamp(data_type):
        return "timestamptz" if data_type.tz else "timestamp"
    if pa.types.is_integer(data_type):
        return "bigint"
    if pa.types.is_decimal(data_type):
        return "numeric"
    return {"double": "float8", "float": "real", "bool": "boolean", "date32[day]": "date"}.get(
        str(data_type), "text"
    )


def on_postgres(connection):
    from psycopg.sql import Identifier

    def score(tree, table, label):
        table = _numbered(table)
        columns = [
            f"{Identifier(field.name).as_string()} {_postgres_type(field.type)}" for field in table.schema
        ]
        with connection.transaction(force_rollback=True), connection.cursor() as cursor:
            cursor.execute(f"CREATE TABLE scored ({', '.join(columns)})")
            with cursor.copy("COPY scored FROM STDIN") as copy:
                for row in zip(*table.to_pydict().values(), strict=True):
                    copy.write_row(row)
            return _in_row_order(cursor.execute(_query(tree, label, "postgres")).fetchall())

    return score


def _pmml_values(column):
    if pa.types.is_temporal(column.type):
        column = column.cast(pa.int32() if pa.types.is_date(column.type) else pa.int64())
    if pa.types.is_decimal(column.type):
        return [None if value is None else float(value) for value in column.to_pylist()]
    # JSON has no NaN or infinity, so they go as text.
    spelled = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}
    return [
        spelled[str(x)] if isinstance(x, float) and not math.isfinite(x) else x for x in column.to_pylist()
    ]


def on_pypmml(tree, table, label):
    model = require_module("pypmml").Model.fromString(tree.to_pmml())
    rows = []
    for batch in table.to_batches(20_000):
        data = list(zip(*map(_pmml_values, batch.columns), strict=True))
        scored = json.loads(model.predict(json.dumps({"columns": table.column_names, "data": data})))
        rows += scored["data"]
    names = scored["columns"]
    share = (
        0
        if label is None
        else [place for place, name in enumerate(names) if name.startswith("probability(")][
            tree.classes.index(label)
        ]
    )
    return [row[-1 if names[-1] == "prediction" else 0] for row in rows], [row[share] for row in rows]
