"""The records that kernels share.

A histogram has axes (bin, class), with the bins of a node's columns one after another. Its float64 cells
hold multiples of one power of two, so every sum is exact and no order of rows can change it.

In regression the target is scaled to t from 0 to 1, and there are two classes: a row of weight w adds
w * (1 - t) to the first and w * t to the second. So the second one's share is the mean.
"""

from typing import Any, NamedTuple

import numpy as np

from spark_cgdt.core.kernels.references import by_reference

NO_LOOKAHEAD, CONVERGENCE, IMPURITY = range(3)
TIE = 1e-12  # costs this close are equal, and the earlier split wins
EXPLAINED_SPLITS = 4  # a node's winner and its runners-up
ONE_COPY = 16  # a row's copies in a tree's bag are counted in sixteenths

SPLIT = np.dtype(
    [
        ("feature", "i8"),
        ("first", "i8"),  # where its bins start in the node's histogram
        ("cost", "f8"),  # by the criterion; lower is better
        # In nats: the penalty, plus the entropy left or, in regression, the change in squared error.
        ("loss", "f8"),
        ("penalty", "f8"),
        ("n_values", "i8"),
        ("n_branches", "i8"),  # 0 for a runner-up, which is listed only to explain the choice
        ("n_pure", "i8"),
        ("ordering", "i8"),  # a two-way split takes the first `cut` values of this ordering
        ("cut", "i8"),
        ("median_cut", "i8"),
        ("median_loss", "f8"),  # in regression
        ("n_runs", "i4"),
        ("is_assessed", "i4"),
        # Two levels down: the loss, or under convergence the pure branches among so many.
        ("outlook", "f8"),
        ("outlook_branches", "f8"),
    ]
)
# What a model keeps of a split to explain a node. An unassessed outlook is NaN; no split is feature -1.
RIVAL = np.dtype([("feature", "i4"), ("cost", "f8"), ("outlook", "f8"), ("outlook_branches", "f8")])
# A node of the frontier, in either way of growing.
OPEN_NODE = np.dtype(
    [
        ("node", "i8"),
        ("depth", "i8"),
        ("tree", "i8"),
        ("seed", "u8"),  # follows from the path, and draws the node's columns
        ("n_redraws", "i8"),
        # In a subtree: its rows' places in the index, and the histogram that is to hold them.
        ("start", "i8"),
        ("stop", "i8"),
        ("slot", "i8"),
        ("is_counted", "?"),
        ("looks_ahead", "?"),
    ]
)
# A node of a tree in any order. All zeros is a leaf. Nodes says what the fields mean.
LINK = np.dtype(
    [(name, "i4") for name in ("feature", "first_child", "n_children", "first_run", "n_runs")]
    + [("penalty", "f4"), ("promise", "f4")]
)
# A split as the walk reads it. Bit 0 of `branches` is the branch of a missing value, and bit i that of the
# bin `shift` + i, where bits 1 and 63 stand for all bins beyond them too. A leaf is its own child.
STEP = np.dtype([("branches", "u8"), ("first_child", "u4"), ("feature", "u2"), ("shift", "u2")])
NOT_IN_BITS = 0xFFFF  # as a step's shift
FILLED = np.dtype([("nodes", "i8"), ("runs", "i8"), ("whys", "i8")])
# A row of a small node: where its bins start, and the histogram's cell that it was last added to.
LISTED_ROW = np.dtype([("start", "u8"), ("label", "u4"), ("cell", "u4"), ("weight", "f8"), ("target", "f8")])
# Any of the above. numba reads and writes its fields as attributes.
Record = Any


@by_reference
class SearchSettings(NamedTuple):
    """The parameters and the features, as kernels need them."""

    criterion: int  # its place in CRITERIA
    needs_entropy: bool
    never_negative: bool
    binary: bool
    lookahead: int
    until_agreement: bool
    window: float
    n_candidates: int
    max_depth: int
    min_branch_weight: float
    min_gain: float
    unit: float  # the weight of one observation, by which amounts of evidence are scaled
    penalty: float
    # Nodes are left alone if they have less to gain than so many nats, or their lookahead finds less.
    min_node_loss: float
    min_lookahead_gain: float
    min_node_size: float  # bounds the trees of a forest; 0 for no bound
    # Under the impurity lookahead, a node with less than both of these has one candidate.
    min_weight_to_widen: float
    min_loss_for_rivals: float
    min_weight_to_explain: float
    n_columns: int  # how many features a node may choose from
    # In regression, else 0: the nats that a squared error of 1 costs; and the least difference of two means.
    nats_per_square: float
    resolution: float
    first_bin: np.ndarray  # (feature + 1)
    ordered: np.ndarray  # (feature)
    categorical: np.ndarray  # (feature)
    rising: np.ndarray  # (feature): the class whose share a threshold must raise, or -1
    lifts: np.ndarray  # (class): the weight, as the user knows it, of a count of 1
    rare_class_factors: np.ndarray  # (class): how many further times its entropy counts in a node's size
    peak_of: np.ndarray  # (feature): an index into `peaks`
    peaks: np.ndarray
    tabled_gce_weights: int  # GCE's terms are looked up for branches lighter than this


@by_reference
class Scratch(NamedTuple):
    """One thread's working memory for the search, and its look-up tables."""

    listed: np.ndarray  # a LISTED_ROW for each row of a node that is not counted
    present: np.ndarray  # the bins of one feature that have rows
    weight: np.ndarray  # their weights
    bin_weight: np.ndarray  # (bin); all zero between uses
    order: np.ndarray  # a permutation of `present`
    spare_order: np.ndarray
    key: np.ndarray
    marks: np.ndarray  # a bit per bin
    classes: np.ndarray  # the classes that have rows
    sides: np.ndarray  # (side of a cut, class)
    inverse_totals: np.ndarray  # (class)
    leaders: np.ndarray  # the lowest costs so far, ascending
    branch_of: np.ndarray  # (bin)
    splits: np.ndarray  # the best SPLIT of each of the node's columns
    is_drawn: np.ndarray  # (feature); all false between uses
    gce_terms: np.ndarray  # (peak, branch weight, class weight)
    x_log_x: np.ndarray  # for small whole x


@by_reference
class TreeBuffer(NamedTuple):
    """Growing trees, whose roots come first."""

    filled: np.ndarray  # one record: how much of the other arrays is in use
    links: np.ndarray
    counts: np.ndarray
    run_start: np.ndarray
    run_branch: np.ndarray
    why_node: np.ndarray
    why: np.ndarray


@by_reference
class RowView(NamedTuple):
    """Encoded rows. One of `narrow` and `wide` is empty, so that kernels compile once for both widths."""

    narrow: np.ndarray  # (row, feature) of uint8
    wide: np.ndarray  # (row, feature) of uint16
    labels: np.ndarray
    weights: np.ndarray  # empty if every row weighs 1
    targets: np.ndarray  # t; empty but in regression
    copies: np.ndarray  # empty but in a forest
    rounder: float  # adding this and taking it away again rounds weight * t to a multiple of the quantum


@by_reference
class Routes(NamedTuple):
    """Trees laid out for walking.

    A split that does not fit in a step's bits has a place in `table`, or -1 and is searched by its runs.
    """

    steps: np.ndarray
    place: np.ndarray
    table: np.ndarray  # the node that each bin leads to; the node itself where rows stop
    first_child: np.ndarray
    first_run: np.ndarray
    run_start: np.ndarray
    run_branch: np.ndarray
    depth: int
