"""Row and class weights, made into multiples of one power of two so that their sums are exact."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
import pyarrow as pa

from spark_cgdt.core.errors import DataError, ParamError
from spark_cgdt.core.kernels.records import ONE_COPY
from spark_cgdt.core.table.columns import Column, to_numbers

_LARGEST_WEIGHT = 1e15
_FRACTION_BITS = 24
# Classes whose observations differ in weight by less are not worth fractional counts, which are slower.
_UNEVEN_UNITS = 1.25
_OUT_OF_RANGE = "The weights are too large or too small to add up. Scale them nearer to 1."


def read_weights(array: pa.Array, column: Column) -> np.ndarray:
    values, missing = to_numbers(array, column)
    if missing is not None:
        bad = "a null or NaN"
    elif (outside := (values < 0) | (values > _LARGEST_WEIGHT)).any():
        bad = f"the value {values[outside][0]}"
    else:
        return values.astype(np.float64, copy=False)
    raise DataError(
        f"The weight column {column.name!r} has {bad}. "
        "Weights must be from 0 to 10^15: mend or drop those rows."
    )


def shortened(weights: Any) -> Any:
    """Round to 24 bits, so that sums are exact, in any order, until they pass 2^29 times the least term."""
    if weights is None:
        return None
    mantissas, exponents = np.frexp(weights)
    return np.ldexp(mantissas.astype(np.float32).astype(np.float64), exponents)


def exact_sums(weights: np.ndarray, groups: np.ndarray, n_groups: int) -> list[Fraction]:
    """Sum weights by group without rounding, so that the order of rows cannot matter."""
    mantissa, exponent = np.frexp(weights)
    lowest, n_exponents = int(exponent.min()), int(np.ptp(exponent)) + 1
    cell = groups.astype(np.int64) * n_exponents + (exponent - lowest)
    # Each half of a mantissa has at most 27 bits, so a block's sum of them is an exact double.
    high = np.floor(mantissa * 2.0**26)
    highs, lows = np.bincount(cell, high), np.bincount(cell, mantissa * 2.0**53 - high * 2.0**27)
    sums = [Fraction(0)] * n_groups
    for place in np.flatnonzero(highs).tolist():
        group, power = divmod(place, n_exponents)
        sums[group] += (int(highs[place]) * 2**27 + int(lows[place])) * Fraction(2) ** (power + lowest - 53)
    return sums


@dataclass(frozen=True, eq=False)
class Weighting:
    """Turns a row's own weight and its class into the weight that is counted."""

    factors: np.ndarray  # (class)
    quantum: float
    finest: float  # the least power of two whose multiples still add up exactly
    whole: bool
    unit: float  # what one observation counts
    # (class): the user's weight for a count of 1. Splits are found best where all observations count alike,
    # so what makes one class's heavier than another's is taken out here, and put back in the fitted tree.
    lifts: np.ndarray

    def apply(self, weights: np.ndarray | None, labels: np.ndarray) -> np.ndarray | None:
        if weights is None and (self.factors == 1).all():
            return None
        return self.rounded(self.factors[labels] * (1.0 if weights is None else weights))

    def rounded(self, weights: np.ndarray) -> np.ndarray:
        return np.maximum(np.rint(weights / self.quantum), 1.0) * self.quantum


def row_scale(class_sums: Sequence[Fraction], n_rows: int) -> Fraction:
    """Return the factor that makes weights which average less than 1 average 1."""
    scale = max(n_rows / sum(class_sums, Fraction(0)), Fraction(1))
    if scale > 1e300:
        raise ParamError(_OUT_OF_RANGE)
    return scale


def plan_weights(
    classes: Sequence[Any],
    class_sums: Sequence[Fraction],
    n_rows: int,
    units: np.ndarray | None,
    whole: bool,
    class_weight: str | Mapping[Any, float] | None,
    is_bagged: bool,
) -> Weighting:
    """`units` are the row weights of one observation, by class, or None if no evidence is weighed."""
    total = sum(class_sums, Fraction(0))
    if class_weight == "balanced":
        factors = [total / (len(classes) * own) for own in class_sums]
    else:
        factors = [Fraction(weight) for weight in _class_weights(classes, class_weight)]
    weighted = sum((factor * own for factor, own in zip(factors, class_sums, strict=True)), Fraction(0))
    scale = row_scale([weighted], n_rows)
    if weighted * scale > 2**100 or max(factors) * scale > 1e300:
        raise ParamError(_OUT_OF_RANGE)
    final, sums = np.array([float(factor * scale) for factor in factors]), np.array(class_sums, float)
    counted, unit = final, 1.0
    if units is not None:
        if units.max() < _UNEVEN_UNITS * units.min():
            units = np.full(len(units), sums.sum() / (sums / units).sum())
        own_scale = float(row_scale(class_sums, n_rows))
        counted, unit = units.min() / units * own_scale, float(shortened(units.min() * own_scale))
    # A bag counts a row from a sixteenth of a time to 16 times.
    room = ONE_COPY if is_bagged else 1
    finest = 2.0 ** (math.ceil(math.log2((counted * sums).sum())) - 51) * max(1, room // 4)
    return Weighting(
        factors=counted,
        quantum=max(2.0**-_FRACTION_BITS, finest * room),
        finest=finest,
        whole=whole and bool((counted % 1 == 0).all()),
        unit=unit,
        lifts=final / counted,
    )


def _class_weights(classes: Sequence[Any], class_weight: Any) -> list[float]:
    # TOML and JSON keys are always text, so numbers and booleans may be named by their spelling.
    places = {str(label).lower(): place for place, label in enumerate(classes) if not isinstance(label, str)}
    places |= {f"{label}.0": place for place, label in enumerate(classes) if isinstance(label, int)}
    exact = {label: place for place, label in enumerate(classes)}
    weights = [1.0] * len(classes)
    for label, weight in (class_weight or {}).items():
        place = exact.get(label, places.get(str(label).lower()))
        if place is None:
            known = ", ".join(map(repr, classes[:10])) + (", ..." if len(classes) > 10 else "")
            raise ParamError(f"classWeight names {label!r}, which is not a label. The labels are {known}.")
        weights[place] = weight
    return weights
