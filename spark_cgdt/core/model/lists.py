"""The model file's lists of numbers: plain JSON, or if they are long, packed bytes."""

import base64
import math
import zlib
from typing import Any

import numpy as np

from spark_cgdt.core.arrays import narrowest
from spark_cgdt.core.limits import MAX_TREE_COUNTS

_LONGEST_PLAIN = 20_000
_TYPES = ("u1", "u2", "u4", "i1", "i2", "i4", "i8", "f8")


def to_entry(array: np.ndarray | None, may_pack: bool) -> Any:
    if array is None:
        return None
    array = narrowest(array)
    if len(array) <= _LONGEST_PLAIN or not may_pack:
        return (
            [None if math.isnan(one) else one for one in array.tolist()]
            if array.dtype.kind == "f"
            else array.tolist()
        )
    packed = zlib.compress(array.astype(array.dtype.newbyteorder("<")).tobytes(), 1)
    return {"type": array.dtype.str[1:], "length": len(array), "zlib": base64.b64encode(packed).decode()}


def from_entry(entry: Any, dtype: type | None = None) -> np.ndarray:
    """Raises ValueError, TypeError, KeyError or zlib.error if the entry is damaged."""
    if not isinstance(entry, dict):
        return np.array(entry, dtype)
    if entry["type"] not in _TYPES or not 0 < entry["length"] <= MAX_TREE_COUNTS:
        raise ValueError("a packed list is malformed")
    stored = np.dtype("<" + entry["type"])
    data = zlib.decompressobj().decompress(base64.b64decode(entry["zlib"]), entry["length"] * stored.itemsize)
    return np.frombuffer(data, stored, entry["length"]).astype(dtype or stored.newbyteorder("="))
