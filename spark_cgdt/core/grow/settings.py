"""Builds the search's settings from the parameters and the table."""

import numpy as np

from spark_cgdt.core.arrays import offsets
from spark_cgdt.core.data.binner import Binner
from spark_cgdt.core.kernels.criteria import CRITERIA
from spark_cgdt.core.kernels.records import SearchSettings
from spark_cgdt.core.model.importance import entropy_totals
from spark_cgdt.core.params import LOOKAHEADS, TreeParams
from spark_cgdt.core.table.schema import directions_of

# Nodes with at least this share of the table record why their split was chosen.
_SHARE_TO_EXPLAIN = 1 / 5000
# In nodes with a smaller share of the table, rivals would take most of a fit's time and hardly ever win.
_SHARE_TO_WIDEN = 1 / 1000
# GCE is tabled for whole weights below these. A table for each of many peaks must be small to stay cached.
_TABLED_FOR_ONE_PEAK, _TABLED_FOR_MANY = 256, 32


def make_settings(params: TreeParams, binner: Binner, root: np.ndarray) -> SearchSettings:
    """`root` is the histogram of the whole table."""
    first_bin, n_twins = offsets(binner.n_bins), len(binner.rankings)
    totals = root[: first_bin[1]].sum(axis=0)
    total = float(totals.sum())
    n_values = np.add.reduceat(root.any(axis=1), first_bin[:-1], dtype=np.int64)
    peaks, peak_of = np.unique(_peaks(params.peak, n_values), return_inverse=True)
    criterion, tabled = (
        CRITERIA[str(params.criterion)],
        _TABLED_FOR_MANY if len(peaks) > 1 else _TABLED_FOR_ONE_PEAK,
    )
    directions = directions_of([feature.column for feature in binner.features], params)
    constrained = np.select([directions > 0, directions < 0], [binner.n_classes - 1, 0], -1)
    depth_limits = [params.max_depth, None if params.max_leaves is None else params.max_leaves - 1, 2**31]
    settings = SearchSettings(
        criterion=list(CRITERIA.values()).index(criterion),
        needs_entropy=criterion.needs_entropy or params.lookahead == "impurity" or params.min_info_gain > 0,
        never_negative=criterion.never_negative,
        binary=params.splits == "binary",
        lookahead=LOOKAHEADS.index(str(params.lookahead)),
        until_agreement=params.lookahead_scope == "until_agreement",
        window=params.lookahead_window,
        n_candidates=params.lookahead_candidates,
        max_depth=min(limit for limit in depth_limits if limit is not None),
        # The default of one row must not bar rows that weigh less than 1.
        min_branch_weight=float(params.min_instances_per_node if params.min_instances_per_node > 1 else 0),
        min_gain=params.min_info_gain,
        unit=binner.weighting.unit,
        penalty=params.initial_search_penalty * binner.weighting.unit,
        min_node_loss=-np.inf,
        min_lookahead_gain=-np.inf,
        min_node_size=0.0,
        min_weight_to_widen=total * _SHARE_TO_WIDEN,
        min_loss_for_rivals=float(f"{entropy_totals(totals[None])[0] * _SHARE_TO_WIDEN:.3g}"),
        min_weight_to_explain=total * _SHARE_TO_EXPLAIN,
        n_columns=len(binner.n_bins),
        nats_per_square=0.0,
        resolution=4 * binner.weighting.finest / binner.weighting.unit,
        first_bin=first_bin,
        ordered=np.array([feature.ordered for feature in binner.features] + [True] * n_twins),
        categorical=np.array([feature.categorical for feature in binner.features] + [False] * n_twins),
        # Among the rows of one value, a fold's rank falls as its own share rises. That is no signal.
        rising=np.array([*constrained, *(ranking.label for ranking in binner.rankings)]),
        lifts=binner.weighting.lifts,
        rare_class_factors=np.zeros(binner.n_classes),
        peak_of=peak_of.astype(np.int64),
        peaks=peaks,
        tabled_gce_weights=tabled if params.criterion == "gce" and binner.weighting.whole else 0,
    )
    return with_noise(settings, params, binner, settings.resolution**2) if params.is_regression else settings


def with_noise(
    settings: SearchSettings, params: TreeParams, binner: Binner, variance: float
) -> SearchSettings:
    """Return a regression's settings for noise of a variance, on the scale of t."""
    nats_per_square, span = 1 / (2 * variance), binner.label.values[-1] - binner.label.values[0] or 1.0
    return settings._replace(
        nats_per_square=nats_per_square,
        min_gain=params.min_info_gain / span / span * nats_per_square,
        min_loss_for_rivals=np.inf,
        needs_entropy=False,
        never_negative=False,
    )


def _peaks(peak: str | float, n_values: np.ndarray) -> np.ndarray:
    if peak == "attribute":
        return 1 / np.maximum(n_values, 2)
    if peak == "dataset":
        mean_rounded_half_up = (2 * n_values.sum() + len(n_values)) // (2 * len(n_values))
        peak = 1 / max(mean_rounded_half_up, 2)
    return np.full(len(n_values), peak)
