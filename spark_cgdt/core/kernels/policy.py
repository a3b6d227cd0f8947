"""How a node is decided. Growth by level and growth of a subtree both take these steps, in this order:

1. `is_open`: stop at a node that is pure, too deep, too light or has too little to gain.
2. `nominate`: score its columns by the criterion, and list the best split and its near rivals. In a forest
   those are a sample, which `redraw` replaces if none of them varies.
3. `assess_child`: look ahead, to what each rival's children reach with their own best splits.
4. `decide`: take the split with the best outlook, or none.
5. `inherit`: open its children.

The convergence lookahead is CGDIDT's: the rivals score within a window of the best, and the winner has the
largest share of pure branches in two levels. Under the impurity lookahead it has the least entropy there.
"""

import numpy as np

from spark_cgdt.core.kernels.criteria import LN2, entropy_total
from spark_cgdt.core.kernels.draws import next_seed
from spark_cgdt.core.kernels.jit import helper, inlined
from spark_cgdt.core.kernels.records import (
    CONVERGENCE,
    EXPLAINED_SPLITS,
    IMPURITY,
    NO_LOOKAHEAD,
    TIE,
    Record,
    Scratch,
    SearchSettings,
    TreeBuffer,
)
from spark_cgdt.core.kernels.search import GAIN, NO_WINDOW, score_features, take, take_best
from spark_cgdt.core.kernels.values import MISSING_FIRST, Node, any_varies, list_classes, users_weight

# Where no split stands out, the impurity lookahead tries up to this many.
WIDENED_CANDIDATES = 32
# In nats: the gain by which a split stands out; what the best of a child's splits gains by chance, as it
# is picked among many columns; and the lead that a candidate needs over the best-scoring split.
_CLEAR_GAIN, _CHANCE_GAIN, _LEAD = 10.0, 4.0, 4.0
_MOST_REDRAWS = 8


@helper
def _loss_and_weight(settings: SearchSettings, scratch: Scratch, totals: np.ndarray) -> tuple[float, float]:
    """Counts do not tell a node's squared error, so in regression losses are changes from the node's own."""
    classes, weight = list_classes(totals, scratch.classes)
    if settings.nats_per_square:
        return 0.0, weight
    return entropy_total(scratch.x_log_x, totals, 0, classes, weight), weight


@inlined
def _exceeds_min_size(
    settings: SearchSettings, totals: np.ndarray, classes: np.ndarray, weight: float, entropy: float
) -> bool:
    """A node's size is its entropy, up to one bit per row, plus an extra term for each rare class in it."""
    size = min(entropy, weight * LN2)
    for label in classes:
        if settings.rare_class_factors[label] > 0:
            size += settings.rare_class_factors[label] * totals[0, label] * np.log(weight / totals[0, label])
    return size > settings.min_node_size * settings.unit


@inlined
def is_open(settings: SearchSettings, scratch: Scratch, totals: np.ndarray, depth: int) -> bool:
    classes, weight = list_classes(totals, scratch.classes)
    if len(classes) < 2 or depth >= settings.max_depth:
        return False
    if users_weight(settings, totals, 0, classes) < 2 * settings.min_branch_weight:
        return False
    if settings.nats_per_square:
        return weight > settings.min_node_size * settings.unit
    entropy = entropy_total(scratch.x_log_x, totals, 0, classes, weight)
    if entropy <= settings.min_node_loss * settings.unit:
        return False
    return settings.min_node_size == 0 or _exceeds_min_size(settings, totals, classes, weight, entropy)


@helper
def redraw(settings: SearchSettings, scratch: Scratch, node: Node, at: Record) -> bool:
    """Give the node another seed if it needs other columns, and tell whether it did."""
    if len(node.columns) == len(settings.ordered) or at.n_redraws == _MOST_REDRAWS:
        return False
    if any_varies(settings, scratch, node):
        return False
    at.seed, at.n_redraws = next_seed(at.seed, -1), at.n_redraws + 1
    return True


@inlined
def _gains_enough_alone(settings: SearchSettings, only: Record, loss: float) -> bool:
    """A lone candidate needs no lookahead if it gains enough by itself."""
    return -np.inf < settings.min_lookahead_gain * settings.unit < loss - only.loss


@helper
def nominate(
    settings: SearchSettings, scratch: Scratch, node: Node, at: Record, shortlist: np.ndarray
) -> int:
    """List the candidates, the best-scoring first, and then runners-up. Return how many are listed."""
    loss, weight = _loss_and_weight(settings, scratch, node.totals)
    lookahead = settings.lookahead if at.looks_ahead else NO_LOOKAHEAD
    if lookahead == IMPURITY and at.depth + 1 >= settings.max_depth:
        lookahead = NO_LOOKAHEAD  # there will be no second level
    n_explained = EXPLAINED_SPLITS * (weight >= settings.min_weight_to_explain)
    is_large = weight >= settings.min_weight_to_widen
    usual = settings.n_candidates if is_large or loss > settings.min_loss_for_rivals else 1
    widened = max(usual, WIDENED_CANDIDATES * is_large)
    most = max(widened if lookahead == IMPURITY else 1, n_explained)
    window = settings.window if lookahead == CONVERGENCE else NO_WINDOW
    best = score_features(settings, scratch, node, most, window, np.inf)
    if best < 0:
        return 0
    n_candidates, leader = take(scratch, best, shortlist, 0), shortlist[0]
    if lookahead == CONVERGENCE:
        limit = leader.cost * (1 + window) if leader.cost > 0 else leader.cost / (1 + window)
        for place, split in enumerate(scratch.splits):
            if split.cost <= limit + TIE:
                n_candidates = take(scratch, place, shortlist, n_candidates)
        for split in shortlist[: n_candidates if n_candidates > 1 else 0]:
            split.is_assessed, split.outlook, split.outlook_branches = 1, split.n_pure, split.n_branches
    elif lookahead == IMPURITY and (most > 1 or not _gains_enough_alone(settings, leader, loss)):
        wanted = widened if leader.loss > loss - _CLEAR_GAIN * settings.unit else usual
        n_candidates = take_best(scratch, shortlist, n_candidates, wanted)
        for split in shortlist[1:n_candidates]:
            # A threshold with no gain of its own was placed by noise. The median shows an interaction best.
            is_threshold = settings.binary and settings.ordered[split.feature]
            if is_threshold and split.loss > loss and not settings.min_gain:
                split.ordering, split.cut = MISSING_FIRST, split.median_cut
                split.penalty, split.n_pure, split.loss = 0.0, 0, split.median_loss
        for split in shortlist[:n_candidates]:
            split.is_assessed, split.outlook = 1, split.loss if settings.nats_per_square else split.penalty
    n_listed = take_best(scratch, shortlist, n_candidates, n_explained)
    for runner_up in shortlist[n_candidates:n_listed]:
        runner_up.n_branches = 0
    return n_listed


@helper
def assess_child(settings: SearchSettings, scratch: Scratch, child: Node) -> tuple[float, float]:
    """Return what an impure child adds to its candidate's outlook, and to the outlook's branches."""
    loss, ceiling, chance = 0.0, np.inf, _CHANCE_GAIN * settings.unit
    if settings.lookahead == IMPURITY:
        loss, weight = _loss_and_weight(settings, scratch, child.totals)
        if settings.nats_per_square:
            ceiling = -chance / weight
        elif settings.criterion == GAIN:
            ceiling = (loss - chance) / (weight * LN2)
    best = score_features(settings, scratch, child, np.int64(1), NO_WINDOW, ceiling)
    if best < 0:
        return loss, 0.0
    split = scratch.splits[best]
    if settings.lookahead == IMPURITY:
        return min(loss, split.loss + chance), 0.0
    return float(split.n_pure), float(split.n_branches)


@inlined
def _converges_better(one: Record, other: Record) -> bool:
    ours = np.int64(one.outlook) * np.int64(other.outlook_branches)
    theirs = np.int64(other.outlook) * np.int64(one.outlook_branches)
    if ours != theirs:
        return ours > theirs
    if one.outlook_branches != other.outlook_branches:
        return one.outlook_branches < other.outlook_branches
    return one.cost < other.cost if abs(one.cost - other.cost) > TIE else one.feature < other.feature


@helper
def decide(
    settings: SearchSettings, scratch: Scratch, tree: TreeBuffer, node: int, shortlist: np.ndarray
) -> int:
    """Write the winner into the tree and return its place, or -1 if the node stays a leaf."""
    if len(shortlist) == 0:
        return -1
    loss, weight = _loss_and_weight(settings, scratch, tree.counts[node : node + 1])
    winner, promise = 0, np.inf
    if settings.lookahead == CONVERGENCE:
        for place in range(1, len(shortlist)):
            if shortlist[place].is_assessed and _converges_better(shortlist[place], shortlist[winner]):
                winner = place
    elif shortlist[0].is_assessed:
        # The best-scoring split is sure of its gain now; another must beat it by more than chance would.
        lowest = shortlist[0].outlook - _LEAD * settings.unit
        for place in range(1, len(shortlist)):
            if shortlist[place].is_assessed and shortlist[place].outlook < lowest - TIE * loss:
                winner, lowest = place, shortlist[place].outlook
        if loss - shortlist[winner].outlook < settings.min_lookahead_gain * settings.unit:
            return -1  # pruning would remove it
        promise = (loss - shortlist[winner].outlook) / settings.unit
    split, link = shortlist[winner], tree.links[node]
    if settings.nats_per_square and (split.outlook if split.is_assessed else split.loss) >= split.penalty:
        return -1  # as far as counts can tell, the node is pure
    link.feature, link.n_children = split.feature, split.n_branches
    link.penalty, link.promise = split.penalty, promise
    if weight >= settings.min_weight_to_explain:
        units = 1.0, settings.unit if settings.lookahead == IMPURITY else 1.0
        if settings.nats_per_square:  # as changes in the variance of t
            units = settings.nats_per_square, settings.nats_per_square * weight
        _explain(tree, node, shortlist, winner, *units)
    return winner


@inlined
def _explain(
    tree: TreeBuffer, node: int, shortlist: np.ndarray, winner: int, cost_unit: float, unit: float
) -> None:
    filled = tree.filled[0]
    for place in range(EXPLAINED_SPLITS):
        rival, listed = tree.why[filled.whys, place], winner if place == 0 else place - (place <= winner)
        rival.feature, rival.cost, rival.outlook, rival.outlook_branches = -1, np.nan, np.nan, np.nan
        if listed < len(shortlist):
            split = shortlist[listed]
            rival.feature, rival.cost = split.feature, split.cost / cost_unit
            if split.is_assessed:
                rival.outlook, rival.outlook_branches = split.outlook / unit, split.outlook_branches
    tree.why_node[filled.whys] = node
    filled.whys += 1


@inlined
def inherit(
    settings: SearchSettings, parent: Record, winner: int, first_child: int, branch: int, child: Record
) -> None:
    child.node, child.depth, child.tree = first_child + branch, parent.depth + 1, parent.tree
    child.seed, child.n_redraws = next_seed(parent.seed, branch), 0
    child.looks_ahead = parent.looks_ahead and not (settings.until_agreement and winner == 0)
