"""A whole fit: from a profiled store of blocks to a finished model."""

import time
from dataclasses import replace
from functools import partial

import numpy as np

from spark_cgdt.core.data.bagging import Bagging
from spark_cgdt.core.data.dataset import Dataset
from spark_cgdt.core.data.ranking import without_twins
from spark_cgdt.core.data.store import BlockStore
from spark_cgdt.core.grow.handoff import HandOff
from spark_cgdt.core.grow.levels import Grower
from spark_cgdt.core.grow.observer import Observer, Step
from spark_cgdt.core.grow.selector import Selector
from spark_cgdt.core.grow.settings import make_settings, with_noise
from spark_cgdt.core.kernels.records import SearchSettings
from spark_cgdt.core.learn.baselines import baseline_of, leaf_answers
from spark_cgdt.core.learn.folds import Folds
from spark_cgdt.core.learn.forest_size import (
    FOREST_SIZE_BOUND,
    TREE_SIZE_BOUND,
    bound_forest_size,
    describe_tree_count_limit,
    reached_tree_size_bound,
)
from spark_cgdt.core.learn.forests import configure_forest, tune_forest
from spark_cgdt.core.learn.losses import loss_for
from spark_cgdt.core.learn.monotone import held_shares
from spark_cgdt.core.learn.notes import notes_on
from spark_cgdt.core.learn.out_of_bag import OutOfBag
from spark_cgdt.core.learn.pruning import Regularisation, limit_leaves
from spark_cgdt.core.learn.quality import cross_validate
from spark_cgdt.core.learn.validation import Validated, noise_variance, validate
from spark_cgdt.core.model.base import Model, thresholds_for
from spark_cgdt.core.model.nodes import Nodes
from spark_cgdt.core.params import TreeParams
from spark_cgdt.core.profile.profiler import Profile, Profiler
from spark_cgdt.core.table.features import MISSING_BIN
from spark_cgdt.core.table.schema import TableSpec, directions_of
from spark_cgdt.core.threads import available_cores


def train(
    store: BlockStore,
    profile: Profile,
    profiler: Profiler,
    observer: Observer | None = None,
    n_threads: int | None = None,
) -> Model:
    """Fit a tree or a forest. `n_threads` is for the work that this process does."""
    observer, n_threads, params = observer or Observer(), n_threads or available_cores(), profiler.params
    started = time.monotonic()
    dataset = Dataset.of(store, profile, profiler, n_threads)
    observer.on_step(Step("root", 1, profile.n_rows, time.monotonic() - started))

    settings, chosen = _validated(dataset, params, observer, n_threads)
    loss = loss_for(settings, dataset.totals)
    how = Regularisation(chosen.strength, chosen.smoothing, settings.unit, loss)
    if params.pruning == "auto":
        least_entropy = how.loss.least_entropy(how.strength)
        settings = settings._replace(min_node_loss=least_entropy, min_lookahead_gain=chosen.least_promise)
    train_model = _train_forest if params.num_trees else _train_tree
    model = train_model(dataset, settings, how, profiler, observer, n_threads)
    return replace(model, notes=(*model.notes, *notes_on(model, dataset)))


def _train_tree(
    dataset: Dataset,
    settings: SearchSettings,
    regularization: Regularisation,
    profiler: Profiler,
    observer: Observer,
    thread_count: int,
) -> Model:
    params = profiler.params
    nodes = _grow_trees(params, regularization, observer, thread_count, dataset, settings)
    stopped_by = _limits_reached(nodes, settings, params)
    nodes = _apply_max_leaves(nodes, params, regularization)
    model = _held(_build_model(nodes, dataset, profiler.spec, params, regularization, stopped_by))
    if profiler.cross_validates:
        metrics = cross_validate(model, dataset, settings, regularization, thread_count)
        model = replace(model, cross_validated=metrics)
    return replace(model, baseline=baseline_of(model, dataset, leaf_answers(model)))


def _train_forest(
    dataset: Dataset,
    settings: SearchSettings,
    regularization: Regularisation,
    profiler: Profiler,
    observer: Observer,
    thread_count: int,
) -> Model:
    params = profiler.params
    duplicates = dataset.duplicates
    if params.tunes_forest:
        params = tune_forest(dataset, duplicates.sample, settings, params, thread_count)
    sampler, settings = configure_forest(dataset, settings, params)
    bagging = Bagging.of(params, duplicates.hashes, duplicates.observations, duplicates.sample.rows)
    dataset = replace(dataset, sampler=sampler, bagging=bagging)
    grow_pilot_trees = partial(_grow_trees, params, regularization, Observer(), thread_count)
    dataset, settings = bound_forest_size(dataset, settings, params, grow_pilot_trees)

    nodes = _grow_trees(params, regularization, observer, thread_count, dataset, settings)
    stopped_by = _limits_reached(nodes, settings, params)
    selector = Selector(settings, sampler, dataset.binner.n_classes, thread_count)
    if params.max_leaves is None and reached_tree_size_bound(nodes, selector):
        stopped_by += (TREE_SIZE_BOUND,)
    spec = profiler.spec
    if nodes.n_roots < len(bagging.seeds):
        stopped_by += (FOREST_SIZE_BOUND,)
        spec = replace(spec, notes=(*spec.notes, describe_tree_count_limit(nodes, len(bagging.seeds))))
        params = replace(params, num_trees=nodes.n_roots)
    nodes = _apply_max_leaves(nodes, params, regularization)
    model = _build_model(nodes, dataset, spec, params, regularization, stopped_by)

    out_of_bag = OutOfBag(dataset, duplicates.sample, nodes, thread_count)
    if params.smoothing is None and params.algorithm == "auto":
        model = out_of_bag.tune_smoothing(model)
    return out_of_bag.add_metrics(_held(out_of_bag.add_importances(model)))


def _grow_trees(
    params: TreeParams,
    regularization: Regularisation,
    observer: Observer,
    thread_count: int,
    dataset: Dataset,
    settings: SearchSettings,
) -> Nodes:
    pruner = regularization if params.pruning == "auto" else None
    selector = Selector(settings, dataset.sampler, dataset.binner.n_classes, thread_count)
    handoff = HandOff(dataset, params, pruner)
    grower = Grower(dataset, selector, handoff, params.max_memory_in_mb << 20, observer)
    nodes = grower.grow(observer.resume(dataset.store, dataset.binner))
    if pruner is None:
        return nodes
    # Pruning needs dense counts, so sparse trees are pruned one at a time.
    return Nodes.joined(list(map(pruner.prune, nodes.trees()))) if nodes.is_sparse else pruner.prune(nodes)


def _apply_max_leaves(nodes: Nodes, params: TreeParams, regularization: Regularisation) -> Nodes:
    if params.max_leaves is None or _most_leaves(nodes) <= params.max_leaves:
        return nodes
    return Nodes.joined([limit_leaves(tree, params.max_leaves, regularization) for tree in nodes.trees()])


def _held(model: Model) -> Model:
    directions = directions_of([feature.column for feature in model.features], model.params)
    if not directions[model.used].any():
        return model
    n_bins = np.array([feature.n_bins for feature in model.features])
    return replace(
        model, held_shares=held_shares(model.nodes, model.node_probabilities[:, 1], n_bins, directions)
    )


def _validated(
    dataset: Dataset, params: TreeParams, observer: Observer, n_threads: int
) -> tuple[SearchSettings, Validated]:
    settings = make_settings(params, dataset.binner, dataset.root)
    chosen = Validated(params.pruning_strength or 0.0, params.smoothing or 0.0)
    validates = params.pruning == "auto" and None in (params.pruning_strength, params.smoothing)
    if validates or (params.is_regression and params.counts_nats):
        started = time.monotonic()
        # The profile samples all classes of a feature vector together, but a regression's targets one by one.
        sample = dataset.representative_sample if params.is_regression else dataset.profile_sample
        folds = Folds(dataset, sample, params.group_col is not None, params.seed)
        if params.is_regression:
            settings = with_noise(
                settings, params, dataset.binner, noise_variance(dataset, folds, settings, params)
            )
        chosen = validate(dataset, folds, settings, params, n_threads) if validates else chosen
        observer.on_step(Step("validation", 0, len(dataset.sample or ()), time.monotonic() - started))
    return settings, chosen


def _build_model(
    nodes: Nodes,
    dataset: Dataset,
    spec: TableSpec,
    params: TreeParams,
    regularization: Regularisation,
    stopped_by: tuple[str, ...],
) -> Model:
    pruning_strength = regularization.strength if params.pruning == "auto" else None
    binner, lifts = dataset.binner, dataset.binner.weighting.lifts
    units = lifts * binner.weighting.unit
    uses_target_encoding = nodes.feature.max() >= len(binner.features)
    rows_differ = binner.weighted or (lifts != 1).any() or uses_target_encoding
    features, spelled = without_twins(nodes, binner)
    # A forest would need a walk of every row through every tree for what only a reader of one tree looks at.
    is_alone, span = not params.num_trees, 0 if binner.label.categorical else np.ptp(binner.label.values)
    node_rows, scored_counts = dataset.count_scored_rows(nodes) if rows_differ and is_alone else (None, None)
    pairs = zip(features, dataset.column_hists, strict=True)
    tree = Model(
        features=tuple(
            replace(feature, has_missing=bool(hist[MISSING_BIN].any())) for feature, hist in pairs
        ),
        label=binner.label,
        label_type=spec.label_type,
        nodes=spelled
        if (lifts == 1).all()
        else replace(spelled, stored_counts=spelled.stored_counts * lifts),
        params=replace(
            params, pruning_strength=pruning_strength, smoothing=regularization.smoothing, threshold=None
        ),
        n_rows=dataset.profile.n_rows,
        stopped_by=stopped_by,
        notes=spec.notes,
        units=None if (units == 1).all() else tuple(units.tolist()),
        node_rows=node_rows,
        scored_counts=scored_counts * lifts if scored_counts is not None and uses_target_encoding else None,
        class_weights=tuple((binner.weighting.factors * lifts).tolist()) if params.class_weight else None,
        node_variances=dataset.variances(nodes) * span**2 if params.is_regression and is_alone else None,
    )
    return tree.with_thresholds(thresholds_for(tree.classes, params.threshold)) if params.threshold else tree


def _most_leaves(nodes: Nodes) -> int:
    return int(nodes.with_descendants((nodes.feature < 0).astype(np.int64))[: nodes.n_roots].max())


def _limits_reached(nodes: Nodes, settings: SearchSettings, params: TreeParams) -> tuple[str, ...]:
    impure_leaf = (nodes.feature < 0) & (nodes.count_classes() > 1)
    too_deep = len(nodes.levels) > settings.max_depth and impure_leaf[nodes.levels[-1]].any()
    too_many = params.max_leaves is not None and _most_leaves(nodes) > params.max_leaves
    too_light = ((nodes.stored_counts @ settings.lifts)[impure_leaf] < 2 * settings.min_branch_weight).any()
    reached = {
        "maxDepth": too_deep and settings.max_depth == params.max_depth,
        "maxLeaves": too_many or (too_deep and settings.max_depth != params.max_depth),
        "minInstancesPerNode": too_light,
    }
    return tuple(name for name, was_reached in reached.items() if was_reached)
