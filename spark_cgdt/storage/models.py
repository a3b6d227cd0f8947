"""A saved model is a folder: the tree's JSON, and the metadata by which Spark ML finds its class."""

import contextlib
import json
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from spark_cgdt.core.errors import CGDTError, ModelFileError, PathError
from spark_cgdt.core.threads import Result
from spark_cgdt.storage.files import Files, explained
from spark_cgdt.storage.guards import METADATA, TREE_FILE
from spark_cgdt.storage.locating import AnyPath, locate
from spark_cgdt.storage.swap import replacing
from spark_cgdt.storage.targets import checked_target, set_aside

if TYPE_CHECKING:
    from spark_cgdt.core.model.base import Model
    from spark_cgdt.model import ForestModel, TreeModel

# Where MLflow, a tuning result and a PipelineModel keep the models in them.
_WRAPPERS, _STAGES = ("sparkml", "bestModel"), "stages"


def stage_name(model: "Model") -> str:
    """Return the name of the Spark ML class that holds a model of this kind."""
    return f"CGDT{'Forest' * model.is_forest}{model.params.task.title()}Model"


def save_model(
    tree: "Model", path: str, overwrite: bool = False, spark: Any = None, protected: Sequence[str] = ()
) -> None:
    """`protected` are paths that the model must not replace."""
    name = stage_name(tree)
    metadata = {
        "class": f"spark_cgdt.ml.model.{name}",
        "uid": f"{name}_{uuid.uuid4().hex[:12]}",
        "paramMap": {},
    }
    save_stage(metadata, tree, path, overwrite, spark, protected)


def save_stage(
    metadata: Mapping[str, Any],
    tree: "Model | None",
    path: str,
    overwrite: bool,
    spark: Any,
    protected: Sequence[str] = (),
) -> None:
    """Save a Spark ML stage. At every moment the old one or the new one can be loaded, whole."""
    from spark_cgdt.core.model.file_format import to_json

    stamped = json.dumps({"timestamp": int(time.time() * 1000), "defaultParamMap": {}, **metadata}).encode()
    content = None if tree is None else to_json(tree).encode()
    files, place = locate(path, spark, to_write=True)

    def write(folder: str) -> None:
        _empty(files, folder)
        files.write_text_table(f"{folder}/{METADATA}", stamped)
        if content is not None:  # last: with it, the folder is complete
            files.write(f"{folder}/{TREE_FILE}", content)

    def is_whole(folder: str) -> bool:
        with contextlib.suppress(CGDTError, OSError):
            return bool(_read_stage(files, folder, path) if content else _read_metadata(files, folder, path))
        return False

    if files.swaps_folders:
        with replacing(path, overwrite, spark, protected, "model") as draft:
            return write(draft.folder)
    checked_target(path, overwrite, spark, protected, "model")
    # Folders cannot be swapped here, so a spare copy serves readers while the model itself is rewritten.
    with explained("write", path):
        spare = set_aside(place)
        if files.exists(place) and (not is_whole(spare) or is_whole(place)):
            write(spare)
        write(place)
        if files.exists(spare):
            _empty(files, spare)
            files.delete(spare)


def _empty(files: Files, folder: str) -> None:
    """The tree goes first, as it would load without its metadata."""
    for name in sorted(files.entries(folder) or (), key=lambda name: name != TREE_FILE):
        files.delete(f"{folder}/{name}")


def load_model(path: AnyPath, spark: Any = None) -> "TreeModel | ForestModel":
    """Open a model that Spark or the command line saved, or the one in a saved pipeline or tuning result."""
    return _load(_read_model, path, spark)


def load_stage(path: AnyPath, spark: Any) -> tuple["Model", dict[str, Any]]:
    """Return a model's tree and its Spark ML metadata, which is empty for a bare tree file."""
    return _load(_read_stage, path, spark)


def load_metadata(path: AnyPath, spark: Any) -> dict[str, Any]:
    return _load(_read_metadata, path, spark)


def _load(read: Callable[[Files, str, AnyPath], Result], path: AnyPath, spark: Any) -> Result:
    files, place = locate(path, spark)
    failure: Exception = PathError(f"There is no model at {path}. Check the path.")
    with explained("read", path):
        if files.exists(place):
            try:
                return read(files, place, path)
            except (ModelFileError, OSError) as error:
                if files.swaps_folders:
                    raise
                failure = error
        with contextlib.suppress(ModelFileError, OSError):
            return read(files, set_aside(place), path)
        raise failure


def _read_model(files: Files, place: str, path: AnyPath) -> "TreeModel | ForestModel":
    return _read_tree(files, _find_tree(files, place, path), path)


def _read_stage(files: Files, place: str, path: AnyPath) -> tuple["Model", dict[str, Any]]:
    file = _find_tree(files, place, path)
    return _read_tree(files, file, path), _metadata_beside(files, file, path)


def _find_tree(files: Files, place: str, path: AnyPath) -> str:
    found = list(_tree_files(files, place))
    if len(found) > 1:
        raise ModelFileError(f"{path} holds {len(found)} models. Name the folder of one: {', '.join(found)}.")
    if found:
        return found[0]
    if files.entries(place) is None and place.endswith(".json"):
        return place
    raise ModelFileError(
        f"{path} is no spark_cgdt model, or saving it did not finish: it has no {TREE_FILE}. Check the path."
    )


def _tree_files(files: Files, folder: str) -> Iterator[str]:
    entries = files.entries(folder) or {}
    if TREE_FILE in entries:
        yield f"{folder}/{TREE_FILE}"
        return
    stages = sorted(files.entries(f"{folder}/{_STAGES}") or ()) if _STAGES in entries else []
    for inner in (
        *(name for name in _WRAPPERS if name in entries),
        *(f"{_STAGES}/{name}" for name in stages),
    ):
        yield from _tree_files(files, f"{folder}/{inner}")


def _read_line(files: Files, path: str) -> bytes:
    """Read a file, or a line that was written through a DataFrame: a folder of parts, with added breaks."""
    from spark_cgdt.core.model.file_format import check_model_bytes

    entries = files.entries(path)
    parts = [path] if entries is None else [f"{path}/{n}" for n in sorted(entries) if n.startswith("part-")]
    check_model_bytes(sum(map(files.size, parts)))
    data = b"".join(map(files.read, parts))
    return data if entries is None else data.replace(b"\n", b"")


def _read_tree(files: Files, file: str, path: AnyPath) -> "TreeModel | ForestModel":
    from spark_cgdt.core.model.file_format import from_json
    from spark_cgdt.model import for_users

    tree = for_users(from_json(_read_line(files, file), str(path)))
    if tree.format_version > 1:
        return tree
    # Format 1 kept the decision rule among the Params, where it did not have to fit the classes.
    thresholds = _metadata_beside(files, file, path).get("paramMap", {}).get("thresholds")
    return tree.with_thresholds(thresholds) if len(thresholds or ()) == len(tree.classes) else tree


def _metadata_beside(files: Files, file: str, path: AnyPath) -> dict[str, Any]:
    folder = file.rpartition("/")[0]
    has_metadata = file.endswith(f"/{TREE_FILE}") and files.exists(f"{folder}/{METADATA}")
    return _read_metadata(files, folder, path) if has_metadata else {}


def _read_metadata(files: Files, folder: str, path: AnyPath) -> dict[str, Any]:
    text = _read_line(files, f"{folder}/{METADATA}")
    try:
        metadata = json.loads(text)
        if [type(metadata[key]) for key in ("class", "uid", "paramMap")] == [str, str, dict]:
            return metadata
    except (ValueError, KeyError, TypeError, RecursionError):
        pass
    raise ModelFileError(f"The metadata of {path} is damaged. Restore it from a copy, or save it again.")
