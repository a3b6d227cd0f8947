"""Whole processes, from spark-submit to a saved model."""

import os
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks import peers
from benchmarks.bench import BASE, CORES, ROOT, Bench, Row

_NO_WORK = """from pyspark.sql import SparkSession
SparkSession.builder.getOrCreate().range(0, 2, 1, 2).mapInArrow(lambda batches: batches, "id long").collect()
"""


def _submit(heap: str, *arguments: object, **variables: object) -> None:
    programs = Path(sys.executable).parent
    command = [programs / "spark-submit", "--master", f"local[{CORES}]", "--driver-memory", heap]
    variables["PATH"] = f"{programs}{os.pathsep}{os.environ['PATH']}"
    subprocess.run(
        list(map(str, [*command, "--conf", "spark.ui.enabled=false", *arguments])),
        check=True,
        capture_output=True,
        env={**os.environ, **{name: str(value) for name, value in variables.items()}},
    )


def cold(bench: Bench) -> None:
    table, archive, idle = bench.table() / "train", bench.folder / "package.tar.gz", bench.folder / "idle.py"
    idle.write_text(_NO_WORK)
    build = [sys.executable, ROOT / "scripts" / "build-archive", "--no-deps", archive]
    subprocess.run(build, check=True, capture_output=True)
    shutil.unpack_archive(archive, bench.folder / "unpacked")
    flags = [f"--{name.replace('maxDepth', 'max-depth')}={value}" for name, value in BASE.items()]
    paths = [f"--input={table}", "--label=label", "--overwrite", f"--model={bench.folder / 'model'}"]
    train = partial(_submit, "1g", ROOT / "jobs" / "train.py", *flags, *paths)

    def train_with_empty_cache(**variables: object) -> None:
        with tempfile.TemporaryDirectory() as cache:
            train(NUMBA_CACHE_DIR=cache, **variables)

    rows = [
        Row("a whole process, kernels in the cache", train, 5),
        Row(
            "the same, from the archive",
            partial(train_with_empty_cache, PYTHONPATH=bench.folder / "unpacked"),
            5,
        ),
        Row("the same, nothing compiled", train_with_empty_cache, 3),
        Row("the floor: a process that runs one empty Python task", partial(_submit, "1g", idle)),
    ]
    bench.compare(rows, partial(_submit, "6g", peers.__file__, table, bench.folder / "model-mllib"), runs=2)
