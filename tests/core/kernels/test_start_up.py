"""What a new process needs."""

import os
import pickle
import shutil
import subprocess
import sys

import pytest

from spark_cgdt.core.data.store import MemoryStore
from spark_cgdt.core.kernels import cache
from spark_cgdt.core.threads import in_threads
from tests.conftest import ROOT
from tests.helpers import fit, mixed_table


def output_of(code, **environment):
    command, variables = [sys.executable, "-c", code], {**os.environ, **environment}
    return subprocess.run(command, cwd=ROOT, env=variables, check=True, capture_output=True, text=True).stdout


def test_importing_the_package_loads_neither_pyspark_nor_numba():
    assert output_of("import sys, spark_cgdt; print({'pyspark', 'numba'} & set(sys.modules))") == "set()\n"


def test_kernels_run_with_no_writable_cache_folder(tmp_path):
    # No folder can be made inside a file, not even by root.
    blocked = tmp_path / "file"
    blocked.touch()
    code = f"""
import tempfile
tempfile.tempdir = {str(blocked)!r}
from spark_cgdt.core.kernels.cache import cache_folder
from spark_cgdt.core.kernels.jit import kernel
print(kernel(lambda x: x + 1)(41), cache_folder())
"""
    assert output_of(code, NUMBA_CACHE_DIR=str(blocked), XDG_CACHE_HOME=str(blocked)) == "42 None\n"


def test_a_new_executor_uses_the_drivers_machine_code(tmp_path, monkeypatch):
    calls, exchange = [], MemoryStore.exchange
    monkeypatch.setattr(MemoryStore, "exchange", lambda *given: calls.append(given) or exchange(*given))
    fit(mixed_table(100), pruning="none")
    store, _, _, scatter, gather = calls[0]
    pieces = [piece for _, piece in scatter(iter(store.blocks))]
    (tmp_path / "task").write_bytes(pickle.dumps((gather, pieces)))
    code = f"""
import pathlib, pickle
from spark_cgdt.core.kernels.subtree import split_nodes
gather, pieces = pickle.loads(pathlib.Path({str(tmp_path / "task")!r}).read_bytes())
print(len(gather(pieces)[0][1]), len(split_nodes.stats.cache_hits), len(split_nodes.stats.cache_misses))
"""
    assert output_of(code, NUMBA_CACHE_DIR=str(tmp_path)) == f"{len(gather(pieces)[0][1])} 1 0\n"


def test_bounds_checks_are_not_skipped_for_code_that_was_kept_without_them(tmp_path):
    code = """
import numpy as np
from spark_cgdt.core.kernels.rows.encode import count_codes, search_bins
room = np.zeros(64)
calls = (
    lambda: count_codes(np.array([5], np.uint32), room[:0], room[:2]),
    lambda: search_bins(room[:3], 3, room[:1], np.zeros(1, np.uint16)),
)
for call in calls:
    try:
        call()
    except IndexError:
        print("caught")
"""
    found = [output_of(code, NUMBA_CACHE_DIR=str(tmp_path), NUMBA_BOUNDSCHECK=switch) for switch in "01"]
    assert found == ["", "caught\ncaught\n"]


@pytest.mark.parametrize("private", ["_rebuild", "_reduce"])
def test_kernels_run_when_numbas_private_names_change(tmp_path, private):
    code = "from spark_cgdt.core.kernels.jit import kernel; print(kernel(lambda x: x + 1)(41))"
    if "_reduce" not in private:
        output_of(code, NUMBA_CACHE_DIR=str(tmp_path))
    changed = f"from numba.core import compiler; del compiler.CompileResult.{private}; {code}"
    assert output_of(changed, NUMBA_CACHE_DIR=str(tmp_path)) == "42\n"


def test_workers_that_start_together_compile_a_kernel_once(tmp_path):
    code = """
from spark_cgdt.core.kernels.rows.encode import count_codes
import numpy as np
count_codes(np.zeros(1, np.uint32), np.zeros(0), np.zeros(1))
print(len(count_codes.stats.cache_misses))
"""
    misses = in_threads(lambda _: output_of(code, NUMBA_CACHE_DIR=str(tmp_path)), range(2), 2)
    assert sorted(misses) == ["0\n", "1\n"]


def test_machine_code_is_not_used_on_a_processor_that_lacks_its_instructions(tmp_path):
    code = """
from spark_cgdt.core.kernels.jit import kernel
add = kernel(lambda x: x + 1)
print(add(41), len(add.stats.cache_misses))
"""
    _, name, features = cache.portable_target()
    if not features:
        pytest.skip("the portable target asks nothing of this processor")
    portable, plainest = ({"NUMBA_CPU_NAME": name, "NUMBA_CPU_FEATURES": own} for own in (features, ""))
    found = [output_of(code, NUMBA_CACHE_DIR=str(tmp_path), **target) for target in (portable, {}, plainest)]
    assert found == ["42 1\n", "42 0\n", "42 1\n"]


@pytest.mark.slow
def test_an_archive_leaves_nothing_to_compile(tmp_path):
    archive = tmp_path / "package.tar.gz"
    subprocess.run([sys.executable, ROOT / "scripts" / "build-archive", "--no-deps", archive], check=True)
    shutil.unpack_archive(archive, tmp_path)
    code = f"""
import sys
sys.path.insert(0, {str(tmp_path)!r})
from spark_cgdt.core.kernels import cache
from tests.helpers import fit, mixed_table, prices
assert cache.__file__.startswith(sys.path[0])
for table, params in (
    (mixed_table(30_000), {{"class_weight": "balanced"}}),
    (mixed_table(500), {{"algorithm": "cgdidt", "handoff_rows": 0}}),
    (prices(500), {{"task": "regression", "num_trees": 3}}),
):
    model = fit(table, **params)
    model.evaluate(table), model.contributions(table[:5])
print([one.__name__ for one in cache._KERNELS if one.stats.cache_misses])
packed = {{file.name.partition("-")[0] for file in cache._folders()[-1].iterdir()}}
print({{one.__name__ for one in cache._KERNELS}} - packed)
"""
    assert output_of(code, NUMBA_CACHE_DIR=str(tmp_path / "empty")) == "[]\nset()\n"
