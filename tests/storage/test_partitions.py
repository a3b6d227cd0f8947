"""Replacing some partitions of a table, with the writer killed at each step in turn."""

import contextlib
import itertools
import os
from pathlib import Path

import pytest

from spark_cgdt.core.errors import PathError
from spark_cgdt.storage import check_target, replacing
from spark_cgdt.storage.files import LocalFiles
from spark_cgdt.storage.guards import PARTITIONED_TABLE
from tests.storage.test_object_store import Killed, ObjectStore


class DiskWithoutExchange(ObjectStore):
    """It renames directories in one step, as HDFS does."""

    swaps_folders = True

    def rename(self, source, target):
        self._step()
        os.rename(source, target)

    def exchange(self, first, second):
        return False


class Disk(DiskWithoutExchange):
    def exchange(self, first, second):
        self._step()
        return LocalFiles.exchange(self, first, second)


def write_partitions(table, version, partitions, mode="partitions"):
    with replacing(str(table), True, overwrite_mode=mode) as draft:
        draft.accepted = {f"{version}-{index}.parquet": f"{name}/" for index, name in enumerate(partitions)}
        for name in draft.accepted:
            draft.files.write(f"{draft.folder}/{name}", b"rows")


def list_versions(table):
    return sorted((path.parent.name, path.name.partition("-")[0]) for path in table.glob("*=*/*.parquet"))


@pytest.mark.parametrize("store", [Disk, DiskWithoutExchange, ObjectStore])
def test_a_kill_loses_no_partition_and_the_next_run_completes_the_table(store, tmp_path, monkeypatch):
    monkeypatch.setattr("spark_cgdt.storage.locating.LocalFiles", store)
    monkeypatch.setattr("spark_cgdt.storage.journal._THREAD_COUNT", 1)
    for step_count in itertools.count():
        table = tmp_path / str(step_count) / "scores"
        write_partitions(table, "old", ["day=1", "day=2", "day=3"])
        was_killed = True
        with monkeypatch.context() as patch, contextlib.suppress(Killed):
            patch.setattr(store, "steps", itertools.repeat(True, step_count))
            write_partitions(table, "new", ["day=2", "day=3", "day=4"])
            was_killed = False
        assert ("day=1", "old") in list_versions(table)
        if not (table / "_REPLACING").exists():
            assert [day for day, _ in list_versions(table)][:3] == ["day=1", "day=2", "day=3"]

        write_partitions(table, "next", ["day=5"])  # the next night, not a rerun

        days = [day for day, _ in list_versions(table)]
        assert days in (["day=1", "day=2", "day=3", "day=5"], [f"day={day}" for day in range(1, 6)])
        assert [name for name in os.listdir(table) if "=" not in name] == ["_SUCCESS"]
        assert os.listdir(table.parent) == ["scores"]
        if not was_killed:
            break
    assert [version for _, version in list_versions(table)] == ["old", "new", "new", "new", "next"]


def test_only_the_table_mode_deletes_a_partition(tmp_path):
    table = tmp_path / "scores"
    write_partitions(table, "old", ["day=1", "day=2"])
    with pytest.raises(PathError, match=r"would delete its partition day=1.*--overwrite-mode"):
        write_partitions(table, "new", ["day=2"], mode=None)
    assert list_versions(table) == [("day=1", "old"), ("day=2", "old")]
    write_partitions(table, "new", ["day=2"], mode="table")
    assert list_versions(table) == [("day=2", "new")]


@pytest.mark.parametrize(
    ("extra_path", "partition", "message"),
    [
        ("_SUCCESS", "shop=1", r"partitioned by \['day'\], but this run by \['shop'\]"),
        ("_SUCCESS", "day=1/shop=1", "partitioned by"),
        ("day=1/notes.txt", "day=1", "other files than Parquet"),
        ("part-0.parquet", "day=1", "not overwritten"),
    ],
)
def test_partitions_do_not_enter_a_table_of_another_layout(tmp_path, extra_path, partition, message):
    write_partitions(tmp_path / "scores", "old", ["day=1"])
    Path(tmp_path, "scores", extra_path).touch()
    with pytest.raises(PathError, match=message):
        write_partitions(tmp_path / "scores", "new", [partition])
    assert list_versions(tmp_path / "scores") == [("day=1", "old")]


def test_a_partition_column_that_is_named_like_a_marker_is_protected(tmp_path):
    write_partitions(tmp_path / "scores", "old", ["_committed_at=1"])
    with pytest.raises(PathError, match="would delete its partition _committed_at=1"):
        write_partitions(tmp_path / "scores", "new", ["_committed_at=2"], mode=None)


def test_a_marker_without_a_journal_needs_the_whole_table_again(tmp_path):
    table = tmp_path / "scores"
    write_partitions(table, "old", ["day=1"])
    (table / "_SUCCESS").rename(table / "_REPLACING")
    with pytest.raises(PathError, match="--overwrite-mode table"):
        check_target(str(table), True, kind=PARTITIONED_TABLE)
    write_partitions(table, "new", ["day=1"], mode="table")
    assert sorted(os.listdir(table)) == ["_SUCCESS", "day=1"]
