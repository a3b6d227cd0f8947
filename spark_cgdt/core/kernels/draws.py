"""A forest's chances: the rows of a tree, and the columns of a node. Each is a hash, never a position."""

import numpy as np

from spark_cgdt.core.kernels.jit import helper, inlined, kernel
from spark_cgdt.core.kernels.machine import mix, unsigned
from spark_cgdt.core.kernels.records import ONE_COPY

MOST_COPIES = 8  # a Poisson draw of mean 1 is higher once in a million times


@inlined
def next_seed(seed: np.uint64, step: int) -> np.uint64:
    return mix(seed + unsigned(step + 2) * np.uint64(0xD1B54A32D192ED03))


@helper
def draw_columns(seed: np.uint64, is_drawn: np.ndarray, columns: np.ndarray) -> None:
    """Fill `columns` with distinct features. A sample comes in the order drawn, so ties fall by chance."""
    n_features, step = len(is_drawn), 1 << 20  # apart from the steps to children
    for place in range(len(columns)):
        feature = place
        while len(columns) < n_features:
            step += 1
            feature = np.int64((next_seed(seed, step) >> unsigned(32)) * unsigned(n_features) >> unsigned(32))
            if not is_drawn[feature]:
                break
        columns[place], is_drawn[feature] = feature, True
    for feature in columns:
        is_drawn[feature] = False


@kernel
def draw_columns_of(seeds: np.ndarray, is_drawn: np.ndarray, columns: np.ndarray) -> None:
    for node in range(len(seeds)):
        draw_columns(seeds[node], is_drawn, columns[node])


@kernel
def draw_rows(
    keys: np.ndarray,
    observations: np.ndarray,
    seed: np.uint64,
    steps: np.ndarray,
    further: np.ndarray,
    copies: np.ndarray,
    index: np.ndarray,
) -> int:
    """Write each row's copies in one tree, list the rows that have any, and return their number.

    A row is drawn once for each of `steps` that its chance reaches. If it is k `observations` (which may be
    empty), the others are drawn `further[k, chance]` times, and its copies are the mean.
    """
    n_listed = 0
    for row in range(len(keys)):
        chance = mix(keys[row] ^ seed)
        high, drawn = np.uint32(chance >> unsigned(32)), 0
        for step in range(MOST_COPIES):
            drawn += high > steps[step]
        copies[row] = drawn * ONE_COPY
    for row in range(len(observations)):
        k = np.int64(observations[row])
        if k > 1:
            bits = mix(mix(keys[row] ^ seed))
            others = np.int64(further[k, bits >> unsigned(56)])
            # Stochastic rounding keeps the expected weight exact at any subsampling rate.
            dither = np.int64(bits >> unsigned(32) & unsigned(0xFFFF)) * k >> 16
            copies[row] = min((copies[row] + others * ONE_COPY + dither) // k, 255)
    for row in range(len(keys)):
        index[unsigned(n_listed)] = row
        n_listed += copies[row] > 0
    return n_listed
