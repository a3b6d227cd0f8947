"""Small NumPy helpers."""

import numpy as np


def offsets(lengths: np.ndarray) -> np.ndarray:
    """Return where each of consecutive stretches starts, and after them where the last one ends."""
    starts = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=starts[1:])
    return starts


def spans(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Return the ranges from each start, one after another."""
    places = offsets(lengths)
    return np.repeat(starts - places[:-1], lengths) + np.arange(places[-1])


def narrowest(array: np.ndarray) -> np.ndarray:
    """Return whole numbers in the narrowest type that holds them, and any other array as it is."""
    if array.dtype.kind not in "if" or array.size == 0:
        return array
    low, high = array.min(), array.max()
    if not -(2**31) < low <= high < 2**31:
        return array
    narrow = array.astype(np.min_scalar_type(int(high) if low >= 0 else min(int(low), -int(high) - 1)))
    return narrow if array.dtype.kind == "i" or np.array_equal(narrow, array) else array


def read_only(array: np.ndarray) -> np.ndarray:
    """Return a read-only view. numba compiles anew for writable arrays, and those from Arrow are not."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view
