"""Saves and loads Spark ML stages.

Spark ML's own writer deletes the old model before it writes, and needs a JVM in this process to do so.
"""

import os
from typing import Any

from pyspark.ml.util import MLReadable, MLReader, MLWritable, MLWriter
from typing_extensions import Self

from spark_cgdt.core.errors import ModelFileError
from spark_cgdt.core.model.base import Model
from spark_cgdt.ml.params import DeclaredParams
from spark_cgdt.sessions import active_session
from spark_cgdt.storage.models import load_metadata, save_stage


class Persistent(DeclaredParams, MLReadable[Any], MLWritable):
    """Gives a stage `write`, `save`, `read` and `load`."""

    def write(self) -> MLWriter:
        return _Writer(self)

    @classmethod
    def read(cls) -> MLReader[Self]:
        return _Reader(cls)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        return cls.read().load(os.fspath(path))

    def _saved_tree(self) -> Model | None:
        return None

    @classmethod
    def _open(cls, path: str, spark: Any) -> tuple[Self, dict[str, Any]]:
        """Return a stage without its Params, and the metadata that has them."""
        return cls(), load_metadata(path, spark)


class _Writer(MLWriter):
    def __init__(self, stage: Persistent) -> None:
        super().__init__()
        self._stage = stage

    def save(self, path: str | os.PathLike[str]) -> None:
        stage = self._stage
        metadata = {
            "class": f"{type(stage).__module__}.{type(stage).__name__}",
            "uid": stage.uid,
            "paramMap": {param.name: value for param, value in stage._paramMap.items()},
        }
        spark = self._sparkSession or active_session()
        save_stage(metadata, stage._saved_tree(), os.fspath(path), self.shouldOverwrite, spark)


class _Reader(MLReader[Any]):
    def __init__(self, stage_type: type[Persistent]) -> None:
        super().__init__()
        self._stage_type = stage_type

    def load(self, path: str) -> Persistent:
        stage, metadata = self._stage_type._open(path, self._sparkSession or active_session())
        if not metadata:
            return stage
        found = metadata["class"].rpartition(".")[2]
        if found not in (ancestor.__name__ for ancestor in type(stage).__mro__):
            raise ModelFileError(f"{path} holds a {found}, not a {type(stage).__name__}. Use {found}.load.")
        return stage._resetUid(metadata["uid"]).setParams(**metadata["paramMap"])
