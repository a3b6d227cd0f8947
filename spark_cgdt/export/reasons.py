"""Says, row by row, why the tree answered as it did. Spark's executors run this."""

import numpy as np
import pyarrow as pa

from spark_cgdt.core.model.base import Model
from spark_cgdt.core.table.features import MISSING_BIN
from spark_cgdt.export.conditions import Paths
from spark_cgdt.export.wording import BRIEF_VALUES, describe_all


def reasons_of(tree: Model, bins: np.ndarray, nodes: np.ndarray) -> pa.Array:
    """Return the conditions that rows meet, given their bins and the nodes at which they stop."""
    is_unusual = np.zeros(len(nodes), bool)
    for feature, own in zip(tree.used_features, bins, strict=True):
        is_unusual |= (own == MISSING_BIN) & (not feature.has_missing)
        is_unusual |= (own == feature.other_bin) & (feature.categorical and not feature.pooled)
    distinct, places = np.unique(2 * nodes.astype(np.int64) + is_unusual, return_inverse=True)
    paths = Paths(tree)
    reasons = [
        describe_all(paths.stopping_at(node), BRIEF_VALUES, bool(in_full)) + _stop_note(tree, node)
        for node, in_full in (divmod(key, 2) for key in distinct.tolist())
    ]
    return pa.array(reasons, pa.string()).take(places)


def _stop_note(tree: Model, node: int) -> str:
    return "; no branch goes further" if tree.nodes.feature[node] >= 0 else ""
