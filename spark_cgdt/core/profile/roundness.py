"""Places thresholds at numbers that people can read."""

import numpy as np

from spark_cgdt.core.table.columns import MICROS_PER_DAY, MICROSECOND_KINDS, Column

_SECOND = 1_000_000
_TIME_STEPS = (
    *(10**power for power in range(6)),
    *(seconds * _SECOND for seconds in (1, 5, 15, 60, 300, 900, 3600, 6 * 3600)),
    MICROS_PER_DAY,
)
_WHOLE_STEPS = tuple(10**power for power in range(19))
_POWERS_OF_TEN = np.array([float(10**power) for power in range(309)])
# A column has so many decimals if this fraction of its distinct values does. A thousand of them are tested.
_MAX_DECIMALS = 6
_MIN_ROUNDED_FRACTION = 0.9
_TESTED_VALUES = 1000
# In a wider gap between sampled values, in steps of the last decimal, hardly any row will equal the edge.
_MAX_GAP_STEPS = 1000


def roundest_between(lows: np.ndarray, highs: np.ndarray, column: Column, whole: bool) -> list[float]:
    """Return a value above each low and at most its high: near the middle, with as few digits as can be."""
    if column.domain is int:
        return _roundest_integers(
            lows, highs, _TIME_STEPS if column.kind in MICROSECOND_KINDS else _WHOLE_STEPS
        )
    # Floats that are all whole get the thresholds of integers: pandas turns one into the other for a null.
    if whole and len(lows) and max(-lows.min(), highs.max()) <= 2**53:
        integers = _roundest_integers(lows.astype(np.int64), highs.astype(np.int64), _WHOLE_STEPS)
        return list(map(float, integers))
    with np.errstate(all="ignore"):
        best = np.where(
            np.isinf(highs), np.maximum(0.0, np.maximum(lows + 1, np.nextafter(lows, np.inf))), highs
        )
        middles, quarters = lows / 2 + highs / 2, highs / 4 - lows / 4
        coarsest = np.nan_to_num(np.ceil(np.log10(4 * quarters))).clip(-306, 308).astype(np.int64)
        for power in (coarsest - 2, coarsest - 1, coarsest):
            up, down = _POWERS_OF_TEN[power.clip(min=0)], _POWERS_OF_TEN[(-power).clip(min=0)]
            points = np.floor(middles / up * down + 0.5) * up / down
            fits = (np.abs(points - middles) <= quarters) & (lows < points) & (points <= highs)
            best = np.where(fits & np.isfinite(points), points, best)
    return (best + 0.0).tolist()


def separate_from_values(
    edges: list[float], lows: np.ndarray, values: np.ndarray, column: Column
) -> list[float]:
    """Lower each float edge that the column holds, or may hold, to a point between two of its values.

    As a float32, the value 12.3 is below the edge 12.3, and as a float64 it is not. `values` are the sorted
    sample, and each edge stays above its entry in `lows`.
    """
    values = values[np.isfinite(values)]
    if len(edges) == 0 or len(values) == 0:
        return edges
    points = np.array(edges)
    with np.errstate(all="ignore"):
        as_float32 = points.astype(np.float32).astype(np.float64)
        is_sampled = _contains(values, points) | _contains(values, as_float32)
        highs = np.where(_contains(values, as_float32), np.minimum(points, as_float32), points)
        indices = np.searchsorted(values, highs)
        previous = np.append(-np.inf, values)[indices]
        gaps = np.append(values, np.inf)[indices] - previous
        scale = _find_decimal_scale(values)
        is_on_grid = np.zeros(len(points), bool)
        if scale:
            is_on_grid = _is_rounded(points, scale) & (gaps * scale <= _MAX_GAP_STEPS)
            previous = np.maximum(previous, points - 1 / scale)
    is_moved = (is_sampled | is_on_grid) & (np.maximum(lows, previous) < highs) & np.isfinite(previous)
    points[is_moved] = roundest_between(previous[is_moved], highs[is_moved], column, whole=False)
    return points.tolist()


def _contains(sorted_values: np.ndarray, points: np.ndarray) -> np.ndarray:
    return sorted_values.take(np.searchsorted(sorted_values, points), mode="clip") == points


def _find_decimal_scale(sorted_values: np.ndarray) -> float | None:
    """Return the smallest power of ten that makes nearly all values integers, if there is one."""
    distinct = sorted_values[np.append(True, sorted_values[1:] != sorted_values[:-1])]
    tested = distinct[:: 1 + len(distinct) // _TESTED_VALUES]
    scales = _POWERS_OF_TEN[: _MAX_DECIMALS + 1].tolist()
    return next(
        (scale for scale in scales if _is_rounded(tested, scale).mean() >= _MIN_ROUNDED_FRACTION), None
    )


def _is_rounded(values: np.ndarray, scale: float) -> np.ndarray:
    """Mark the values that are multiples of 1 / `scale`, as a float64 or as a float32."""
    rounded = np.rint(values * scale) / scale
    return (rounded == values) | (rounded.astype(np.float32) == values)


def _roundest_integers(lows: np.ndarray, highs: np.ndarray, steps: tuple[int, ...]) -> list[float]:
    gaps = highs.view(np.uint64) - lows.view(np.uint64)
    middles = highs - (gaps >> np.uint64(1)).astype(np.int64)
    best, slack = middles, (gaps >> np.uint64(2)).astype(np.int64)
    for step in steps[1:]:
        below = middles % step
        shift = np.where(below < step - below, -below, step - below)
        best = np.where(np.abs(shift) <= slack, middles + shift, best)
    return best.tolist()
