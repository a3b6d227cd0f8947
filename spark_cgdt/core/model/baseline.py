"""What a model keeps of its training table, to tell drift by."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Baseline:
    """Each array of shares has a row for each way in which a healthy table may look like training's.

    Those are: as its rows are; as they are weighted; and as new rows would be, which the model did not learn
    from. Any fraction between the lowest and the highest of a group's is as expected.
    """

    bin_shares: tuple[np.ndarray, ...]  # for each used feature: (way, bin)
    score_edges: np.ndarray
    score_shares: np.ndarray  # (way, stretch between edges)
    score_mean: float


def score_of(values: np.ndarray) -> np.ndarray:
    """Return each answer's number, its probability of the last of two classes, or its likeliest class."""
    return values[:, -1] if values.shape[1] <= 2 else values.argmax(axis=1).astype(float)


def mean_of(values: np.ndarray) -> np.ndarray:
    """Return what a mean score is the mean of. With many classes it is the likeliest's probability."""
    return values[:, -1] if values.shape[1] <= 2 else values.max(axis=1)
