"""Overwriting where folders cannot be renamed, with the writer stopped at each step in turn."""

import contextlib
import itertools
import os
from pathlib import Path

import pytest

from spark_cgdt.core.errors import PathError
from spark_cgdt.storage import load_model, replacing
from spark_cgdt.storage.files import LocalFiles
from spark_cgdt.storage.models import load_metadata, load_stage, save_stage
from tests.customers import customers, local_tree


class Killed(BaseException):
    pass


class ObjectStore(LocalFiles):
    """It changes one file at a time, and nothing once `steps` are used up. A write can stop halfway."""

    swaps_folders, steps = False, itertools.repeat(True)

    def _step(self):
        if not next(self.steps, False):
            raise Killed

    def write(self, path, data):
        for part in (data[: len(data) // 2], data):
            self._step()
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            super().write(path, part)

    def rename(self, source, target):
        assert os.path.isfile(source)
        self._step()
        os.link(source, target)
        self.delete(source)

    def delete(self, path):
        for name in sorted(self.entries(path) or ()):
            self.delete(f"{path}/{name}")
        self._step()
        super().delete(path)


@pytest.fixture
def killed_after(monkeypatch):
    monkeypatch.setattr("spark_cgdt.storage.locating.LocalFiles", ObjectStore)
    monkeypatch.setattr("spark_cgdt.storage.journal._THREAD_COUNT", 1)

    def run(n_steps, write):
        """Return whether `write` was stopped."""
        with monkeypatch.context() as patch, contextlib.suppress(Killed):
            patch.setattr(ObjectStore, "steps", itertools.repeat(True, n_steps))
            write()
            return False
        return True

    return run


@pytest.mark.parametrize("has_tree", [True, False], ids=["model", "estimator"])
def test_a_model_is_the_old_or_the_new_with_its_own_params(killed_after, tmp_path, has_tree):
    trees = {
        uid: local_tree(customers(), algorithm="id3", max_depth=depth) for depth, uid in enumerate("abc")
    }

    def save(path, uid):
        metadata = {"class": "Stage", "uid": uid, "paramMap": {}}
        save_stage(metadata, trees[uid] if has_tree else None, path, True, None)

    def loaded(path):
        if not has_tree:
            return load_metadata(path, None)["uid"]
        tree, metadata = load_stage(path, None)
        assert tree.fingerprint == load_model(path).fingerprint == trees[metadata["uid"]].fingerprint
        return metadata["uid"]

    seen = set()
    # The second run is killed too, as it finds what the first has left.
    for first, second in itertools.product(range(18), range(0, 18, 2)):
        path = str(tmp_path / f"{first}-{second}" / "model")
        save(path, "a")
        was_killed = killed_after(first, lambda: save(path, "b"))  # noqa: B023
        between = loaded(path)
        killed_after(second, lambda: save(path, "c"))  # noqa: B023
        assert loaded(path) in (between, "c")
        seen.add((was_killed, between))
        save(path, "a")
        assert (loaded(path), os.listdir(os.path.dirname(path))) == ("a", ["model"])
    assert seen == {(True, "a"), (True, "b"), (False, "b")}


def write_table(path, text, overwrite=True):
    with replacing(str(path), overwrite) as draft:
        draft.accepted = {f"{text}-{part}.parquet": "" for part in range(2)}
        for name in (*draft.accepted, "failed-attempt.parquet"):
            draft.files.write(f"{draft.folder}/{name}", b"rows")
        draft.files.write(f"{draft.folder}/_SUCCESS", b"")


def test_a_table_with_success_is_whole_and_a_rerun_mends_any_other(killed_after, tmp_path):
    old, new = ({f"{text}-{part}.parquet" for part in range(2)} for text in ("old", "new"))
    seen = set()
    for n_steps in itertools.count():
        path = tmp_path / str(n_steps) / "scores"
        write_table(path, "old")
        was_killed = killed_after(n_steps, lambda: write_table(path, "new"))  # noqa: B023
        names = {file.name for file in path.glob("*.parquet")}
        assert names in (old, new) if (path / "_SUCCESS").exists() else (names >= old or names >= new)
        seen.add(((path / "_SUCCESS").exists(), names >= new))
        with pytest.raises(PathError, match="exists"):
            write_table(path, "rerun", overwrite=False)
        write_table(path, "rerun")
        assert sorted(os.listdir(path)) == ["_SUCCESS", "rerun-0.parquet", "rerun-1.parquet"]
        assert os.listdir(path.parent) == ["scores"]
        if not was_killed:
            break
    assert len(seen) == 4


def test_a_first_write_that_was_stopped_is_mended_too(killed_after, tmp_path):
    for n_steps in range(20):
        path = tmp_path / str(n_steps)
        killed_after(n_steps, lambda: write_table(path, "part"))  # noqa: B023
        write_table(path, "rerun")
        assert sorted(os.listdir(path)) == ["_SUCCESS", "rerun-0.parquet", "rerun-1.parquet"]
