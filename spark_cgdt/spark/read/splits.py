"""Shares Parquet files among tasks, whatever their number and sizes."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np


@dataclass(frozen=True)
class Split:
    """A file's rows from the share `start` of them to the share `stop`."""

    path: str
    start: float = 0.0
    stop: float = 1.0

    def rows(self, bounds: np.ndarray) -> tuple[int, int]:
        """Return its first row and the one after its last, given the bounds of the file's row groups."""
        return _snapped(self.start, bounds), _snapped(self.stop, bounds)


def cut_into_tasks(paths: Sequence[str], sizes: Sequence[int], n_tasks: int) -> list[list[Split]]:
    """Give each task an equal stretch of the files' bytes."""
    ends = np.cumsum(np.maximum(sizes, 1)) / np.maximum(sizes, 1).sum() * n_tasks
    tasks: list[list[Split]] = [[] for _ in range(n_tasks)]
    for path, start, stop in zip(paths, [0.0, *ends[:-1].tolist()], ends.tolist(), strict=True):
        # A sliver is not worth opening the file for.
        cuts = [cut for cut in range(int(start) + 1, int(stop) + 1) if start + 0.05 < cut < stop - 0.05]
        points = [start, *cuts, stop]
        for low, high in pairwise(points):
            split = Split(path, (low - start) / (stop - start), (high - start) / (stop - start))
            tasks[min(int((low + high) / 2), n_tasks - 1)].append(split)
    return tasks


def _snapped(share: float, bounds: np.ndarray) -> int:
    """Return the row at `share` of a file, moved to the start of a row group if one is near."""
    row = round(share * bounds[-1])
    if share in (0, 1):
        return row
    nearest = int(bounds[np.abs(bounds - row).argmin()])
    return nearest if abs(nearest - row) <= 0.04 * bounds[-1] else row
