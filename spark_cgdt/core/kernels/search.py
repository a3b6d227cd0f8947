"""Finds the best split of each feature at one node."""

import math
from typing import Any, NamedTuple

import numpy as np

from spark_cgdt.core.kernels import criteria
from spark_cgdt.core.kernels.criteria import (
    CRITERIA,
    LN2,
    SplitCounts,
    entropy_total,
    gce_term,
    gini_left,
    gini_total,
)
from spark_cgdt.core.kernels.jit import helper, inline_all, inlined, kernel, switch
from spark_cgdt.core.kernels.machine import unsigned
from spark_cgdt.core.kernels.records import TIE, Record, Scratch, SearchSettings
from spark_cgdt.core.kernels.values import (
    MISSING_FIRST,
    Node,
    arrange_values,
    list_classes,
    list_rows,
    load_values,
    n_bins_of,
    unload_values,
    users_weight,
)

GAIN, GINI = map(list(CRITERIA).index, ("gain", "gini"))
NO_WINDOW = -1.0
_MOST_CLASS_ORDERINGS = 8
# A split is passed over only if it loses by this much, so that no tie is ever touched.
_SURE_LOSS, _SURE_RATIO = 1000 * TIE, 1.0001
_ROUNDING = 2.0**-50  # of a mean
# Sorting a value to its better side gains a whole bit from noise if it has one row, and less if it has many.
_NOISE_BITS, _MORE_FOR_ONE_ROW = 0.6, 0.4

inline_all(criteria)
_cost_by = switch([criterion.cost for criterion in CRITERIA.values()])


@kernel
def fill_tables(peaks: np.ndarray, gce_terms: np.ndarray, products: np.ndarray) -> None:
    for peak in range(len(gce_terms)):
        for weight in range(gce_terms.shape[1]):
            for count in range(weight):
                gce_terms[peak, weight, count] = gce_term(float(count), float(weight), peaks[peak])
    for x in range(1, len(products)):
        products[x] = x * math.log(x)


class _Search(NamedTuple):
    """One feature at one node."""

    feature: int
    classes: np.ndarray
    weight: float
    entropy: float
    to_beat: float


@inlined
def _counts(
    settings: SearchSettings, scratch: Scratch, at: _Search, branches: Any, entropy: float, penalty: float
) -> SplitCounts:
    (counts, rows, weights), peak = branches, unsigned(settings.peak_of[at.feature])
    tables = settings.peaks[peak], scratch.gce_terms[peak], scratch.x_log_x
    return SplitCounts(
        counts, rows, weights, at.classes, at.weight, at.entropy, entropy, penalty, at.to_beat, *tables
    )


@inlined
def _count_pure(split: SplitCounts) -> int:
    n_pure = 0
    for branch in range(len(split.rows)):
        for label in split.classes:
            n_pure += split.counts[split.rows[branch], label] == split.weights[branch]
    return n_pure


@inlined
def _gains_enough(settings: SearchSettings, node: Node, split: SplitCounts) -> bool:
    if settings.min_gain == 0:
        return True
    least = settings.min_gain * split.weight
    if settings.criterion == GINI:
        return gini_total(node.totals, 0, split.classes, split.weight) - gini_left(split) >= least
    return split.entropy_before - split.entropy >= least * LN2


@inlined
def _score_multiway(
    settings: SearchSettings, scratch: Scratch, node: Node, at: _Search, best: Record
) -> None:
    bins, weights, entropy = scratch.present[: best.n_values], scratch.weight[: best.n_values], 0.0
    least = settings.min_branch_weight
    for value in range(len(bins) if least or settings.needs_entropy else 0):
        if least and users_weight(settings, node.hist, bins[value], at.classes) < least:
            return
        entropy += entropy_total(scratch.x_log_x, node.hist, bins[value], at.classes, weights[value])
        if settings.criterion == GAIN and entropy / LN2 > at.to_beat * at.weight:
            return
    penalty = settings.penalty * LN2 * (len(bins) - 2) * (len(at.classes) - 1)
    split = _counts(settings, scratch, at, (node.hist, bins, weights), entropy, penalty)
    cost = _cost_by(settings.criterion, split)
    if cost < np.inf and _gains_enough(settings, node, split):
        best.cost, best.loss, best.penalty = cost, entropy + penalty, penalty
        best.n_pure, best.n_branches = _count_pure(split), len(bins)


@inlined
def _search_penalty(
    settings: SearchSettings, scratch: Scratch, ordered: bool, n_values: int, has_missing: bool
) -> float:
    """Return about what a search over so many two-way splits gains from noise alone, in nats."""
    if settings.penalty == 0 or n_values == 2:
        return 0.0
    if ordered:
        # Neighbouring thresholds gain much alike, so they count as fewer: about the root of their number.
        return settings.penalty * 0.5 * math.log((n_values - 1) + (n_values - 2) * has_missing)
    bits = 0.0
    for value in range(n_values):
        bits += _NOISE_BITS + _MORE_FOR_ONE_ROW / max(1.0, scratch.weight[value] / settings.unit)
    return settings.penalty * (LN2 * bits * (n_values - 2) / n_values + 0.5 * math.log(n_values - 1))


@inlined
def _is_among_commonest(totals: np.ndarray, classes: np.ndarray, label: int) -> bool:
    own, ahead = totals[0, label], 0
    for other in classes:
        ahead += totals[0, other] > own or (totals[0, other] == own and other < label)
    return ahead < _MOST_CLASS_ORDERINGS


@inlined
def _gains_less(spread: float, least: float, most: float, left: float, weight: float, gain: float) -> bool:
    """Tell, without a logarithm, whether a cut is sure to gain less entropy than `gain` nats.

    Each class sends a share of its rows left, from `least` to `most`. `spread` is the weighted sum of those
    shares' squared distances from their mean. A count that is t times what chance would give gains at
    most its term of chi-squared over 1 + min(t, 1).
    """
    on_left, on_right = left + least * weight, weight - left + (1 - most) * weight
    return _SURE_RATIO * spread * weight * (on_left + on_right) < gain * on_left * on_right


@inlined
def _most_gain(scratch: Scratch, node: Node, at: _Search, n_values: int) -> float:
    """Bound the nats that any split can gain, by a branch for each value. This spares sorting them."""
    gain = 0.0
    for label in at.classes:
        share = node.totals[0, label] / at.weight
        for value in range(n_values):
            count, by_chance = node.hist[scratch.present[value], label], scratch.weight[value] * share
            gain += (count - by_chance) ** 2 / (by_chance + min(count, by_chance))
    return _SURE_RATIO * gain


@inlined
def _most_squares(scratch: Scratch, node: Node, at: _Search, n_values: int) -> float:
    """The same for the squared error."""
    squares, mean = 0.0, node.totals[0, 1] / at.weight
    for value in range(n_values):
        weight = scratch.weight[value]
        squares += (
            abs(node.hist[scratch.present[value], 1] - weight * mean) + _ROUNDING * weight
        ) ** 2 / weight
    return _SURE_RATIO * squares


@inlined
def _score_binary(settings: SearchSettings, scratch: Scratch, node: Node, at: _Search, best: Record) -> None:
    n_values, classes, weight, sides = best.n_values, at.classes, at.weight, scratch.sides
    ordered, rising = settings.ordered[at.feature], settings.rising[at.feature]
    rising = rising if node.totals[0, max(rising, 0)] > 0 else -1
    has_missing = scratch.present[0] == best.first
    penalty = _search_penalty(settings, scratch, ordered, n_values, has_missing)
    gain_to_beat = at.entropy + penalty - at.to_beat * weight * LN2
    if ordered or n_values == 2:
        n_orderings = 2 if has_missing and n_values > 2 else 1
    elif settings.criterion == GAIN and _most_gain(scratch, node, at, n_values) < gain_to_beat:
        return
    else:
        n_orderings = 1 if len(classes) == 2 else len(classes)
    lowest, evenest = np.inf, 0.0
    for attempt in range(n_orderings):
        ordering = MISSING_FIRST - attempt if ordered or n_values == 2 else np.int64(classes[attempt])
        if n_orderings > _MOST_CLASS_ORDERINGS and not _is_among_commonest(node.totals, classes, ordering):
            continue
        arrange_values(settings, scratch, node, n_values, ordering, weight)
        for label in classes:
            sides[0, label] = 0.0
        left = 0.0
        for cut in range(1, n_values):
            value = scratch.order[unsigned(cut - 1)]
            bin_ = scratch.present[value]
            left += scratch.weight[value]
            mean, spread, least, most = left * (1 / weight), 0.0, 1.0, 0.0
            for label in classes:
                sides[0, label] += node.hist[bin_, label]
                share = sides[0, label] * scratch.inverse_totals[label]
                spread += node.totals[0, label] * (share - mean) ** 2
                least, most = min(least, share), max(most, share)
            right = weight - left
            if settings.min_branch_weight:
                sent = users_weight(settings, sides, 0, classes)
                kept = users_weight(settings, node.totals, 0, classes) - sent
                if min(sent, kept) < settings.min_branch_weight:
                    continue
            if attempt == 0 and min(left, right) > evenest:
                evenest, best.median_cut = min(left, right), cut
            if rising >= 0 and sides[0, rising] * scratch.inverse_totals[rising] > mean:
                continue
            if settings.criterion == GAIN and _gains_less(spread, least, most, left, weight, gain_to_beat):
                continue
            for label in classes:
                sides[1, label] = node.totals[0, label] - sides[0, label]
            entropy = 0.0
            if settings.needs_entropy:
                entropy = entropy_total(scratch.x_log_x, sides, 0, classes, left)
                entropy += entropy_total(scratch.x_log_x, sides, 1, classes, right)
            split = _counts(settings, scratch, at, (sides, (0, 1), (left, right)), entropy, penalty)
            cost = _cost_by(settings.criterion, split)
            if cost < lowest - TIE and _gains_enough(settings, node, split):
                lowest, best.loss, best.ordering, best.cut = cost, entropy + penalty, ordering, cut
                best.n_pure = _count_pure(split)
                gain_to_beat = max(gain_to_beat, at.entropy - entropy - _SURE_LOSS * weight)
    best.cost, best.penalty, best.n_branches = lowest, penalty, 2


@inlined
def _score_means(settings: SearchSettings, scratch: Scratch, node: Node, at: _Search, best: Record) -> None:
    """Find the two-way split that removes the most squared error."""
    n_values, weight, total = best.n_values, at.weight, node.totals[0, 1]
    ordered, rising = settings.ordered[at.feature], settings.rising[at.feature]
    has_missing = scratch.present[0] == best.first
    penalty = _search_penalty(settings, scratch, ordered, n_values, has_missing)
    gain_to_beat = penalty - at.to_beat * weight
    if not ordered and settings.nats_per_square * _most_squares(scratch, node, at, n_values) < gain_to_beat:
        return
    least = settings.min_branch_weight / settings.lifts[0]
    most, evenest, nats = -1.0, 0.0, settings.nats_per_square / weight
    for attempt in range(2 if ordered and has_missing and n_values > 2 else 1):
        ordering = MISSING_FIRST - attempt if ordered or n_values == 2 else np.int64(1)
        arrange_values(settings, scratch, node, n_values, ordering, weight)
        left = sent = 0.0
        for cut in range(1, n_values):
            value = scratch.order[unsigned(cut - 1)]
            left += scratch.weight[value]
            sent += node.hist[scratch.present[value], 1]
            right = weight - left
            if min(left, right) < least:
                continue
            # The difference of the means, times both weights. It is the same whichever side is the left.
            rise = (total - sent) * left - sent * right
            gain = nats * rise**2 / (left * right) if abs(rise) > settings.resolution * left * right else 0.0
            if attempt == 0 and min(left, right) > evenest:
                evenest, best.median_cut, best.median_loss = min(left, right), cut, -gain
            if rising == np.int64(rise < 0):
                continue  # that class's share falls
            if gain > most * (1 + TIE) and gain >= settings.min_gain * weight:
                most, best.ordering, best.cut = gain, ordering, cut
    if most >= 0:
        best.loss, best.penalty, best.n_branches, best.n_pure = penalty - most, penalty, 2, 0
        best.cost = best.loss / weight


@inlined
def _enter(leaders: np.ndarray, cost: float) -> None:
    place = len(leaders) - 1
    if cost < leaders[place]:
        while place and cost < leaders[place - 1]:
            leaders[place] = leaders[place - 1]
            place -= 1
        leaders[place] = cost


@helper
def score_features(
    settings: SearchSettings, scratch: Scratch, node: Node, wanted: int, window: float, ceiling: float
) -> int:
    """Fill `scratch.splits` and return the place of the best, or -1 if no column can split the node.

    Only the `wanted` best features are scored for sure, and those within the share `window` of the best.
    The others may be dropped as soon as they lose, and so may those that cost more than `ceiling`.
    """
    classes, weight = list_classes(node.totals, scratch.classes)
    entropy = (
        entropy_total(scratch.x_log_x, node.totals, 0, classes, weight) if settings.needs_entropy else 0.0
    )
    for label in classes:
        scratch.inverse_totals[label] = 1 / node.totals[0, label]
    leaders, to_beat = scratch.leaders[:wanted], ceiling + _SURE_LOSS
    for place in range(wanted):
        leaders[place] = np.inf
    list_rows(scratch, node)
    first = 0
    for place, feature in enumerate(node.columns):
        split, at = scratch.splits[place], _Search(feature, classes, weight, entropy, to_beat)
        split.feature, split.first, split.cost = feature, first, np.inf
        first += 0 if len(node.index) else n_bins_of(settings, feature)
        split.n_values = load_values(settings, scratch, node, split, classes)
        if split.n_values > 1 and settings.nats_per_square:
            _score_means(settings, scratch, node, at, split)
        elif split.n_values > 1 and settings.binary:
            _score_binary(settings, scratch, node, at, split)
        elif split.n_values > 1:
            _score_multiway(settings, scratch, node, at, split)
        unload_values(scratch, node)
        _enter(leaders, split.cost)
        if settings.nats_per_square:
            to_beat = min(ceiling, leaders[wanted - 1]) + _SURE_LOSS
        elif settings.never_negative:
            to_beat = min(ceiling, max(leaders[wanted - 1], leaders[0] * (1 + max(window, 0.0)))) + _SURE_LOSS
            if wanted == 1 and window == NO_WINDOW and leaders[0] <= TIE:
                return place
    for place, split in enumerate(scratch.splits):
        if split.cost <= leaders[0] + TIE < np.inf:
            return place
    return -1


@inlined
def take(scratch: Scratch, place: int, shortlist: np.ndarray, n_listed: int) -> int:
    """Move a column's split to the end of the shortlist, and return the new length."""
    shortlist[n_listed] = scratch.splits[place]
    scratch.splits[place].cost = np.inf
    return n_listed + 1


@helper
def take_best(scratch: Scratch, shortlist: np.ndarray, n_listed: int, wanted: int) -> int:
    while n_listed < wanted:
        best, lowest = -1, np.inf
        for place, split in enumerate(scratch.splits):
            if split.cost < lowest - TIE:
                best, lowest = place, split.cost
        if best < 0:
            break
        n_listed = take(scratch, best, shortlist, n_listed)
    return n_listed
