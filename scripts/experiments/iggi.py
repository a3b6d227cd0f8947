"""The IGGI paper's experiments."""

import numpy as np
import pyarrow as pa
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from experiments.datasets import IGGI_SETS, LABEL, Folder
from experiments.output import Table, panels
from spark_cgdt.cli.compare import Comparison, run_trial
from spark_cgdt.core.learn.local import fit_table
from spark_cgdt.core.params import TreeParams
from spark_cgdt.export.why import choice_at

CHAIN_SETS = ("iris", "zoo")
_METHODS = {"iggi": ("iggi", None), "id3": ("id3", None), "gini": ("id3", "gini"), "auto": ("auto", None)}


def _assign_stratified_folds(table: pa.Table, fold_count: int) -> np.ndarray:
    """Return each row's fold. As in the paper, identical rows are not kept together."""
    labels = table[LABEL].combine_chunks().dictionary_encode().indices.to_numpy()
    shuffled = np.random.default_rng(0).permutation(len(table))
    row_folds = np.empty(len(table), np.int64)
    row_folds[shuffled[np.argsort(labels[shuffled], kind="stable")]] = np.arange(len(table)) % fold_count
    return row_folds


def ten_folds(folder: Folder) -> Table:
    def cross_validate(name: str, preset: str, criterion: str | None) -> Comparison:
        params = TreeParams(label_col=LABEL, algorithm=preset, criterion=criterion)
        table = folder.complete_rows(name)
        row_folds = _assign_stratified_folds(table, 10)
        splits = ((table.filter(row_folds != fold), table.filter(row_folds == fold)) for fold in range(10))
        return Comparison.of(preset, [run_trial(split, params) for split in splits])

    found = {name: [cross_validate(name, *method) for method in _METHODS.values()] for name in IGGI_SETS}
    rows = [
        [
            name,
            *(f"{one.leaves:.0f} / {100 * one.accuracy:.1f} ± {100 * one.deviation:.1f}" for one in results),
        ]
        for name, results in found.items()
    ]
    title = "Ten-fold cross-validation: mean leaves / plain accuracy ± its standard deviation."
    return Table(title, ["set", *_METHODS], rows)


def chain_scores(table: pa.Table) -> dict[str, list[float]]:
    """Score the joint partition by the first attribute, by the first two, and so on."""
    features = fit_table(table, TreeParams(label_col=LABEL, algorithm="iggi", max_depth=0)).features
    bins = np.transpose([feature.bins(table[feature.name].combine_chunks()) for feature in features])
    scores: dict[str, list[float]] = {"gain": [], "gini": [], "iggi": [], "alpha": []}
    for length in range(1, len(features) + 1):
        cells, cell_of = np.unique(bins[:, :length], axis=0, return_inverse=True)
        joint = pa.table({"cell": cell_of.ravel().astype(str), LABEL: table[LABEL]})
        for criterion in ("gain", "gini", "iggi"):
            stump = fit_table(joint, TreeParams(label_col=LABEL, algorithm="id3", criterion=criterion))
            choice = choice_at(stump, 0)
            scores[criterion].append(np.nan if choice is None else choice.rivals[0][1] or 0.0)
        scores["alpha"].append(len(cells) / len(table))
    return scores


def attribute_chain(folder: Folder) -> tuple[Table, Figure]:
    figure, columns = panels(1, CHAIN_SETS)
    rows = []
    for name, (axes,) in zip(CHAIN_SETS, columns, strict=True):
        scores = chain_scores(folder.complete_rows(name))
        for label, values in scores.items():
            axes.plot(range(1, len(values) + 1), values, marker=".", label=label)
        axes.set(xlabel="attributes joined")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        falls = [np.count_nonzero(np.diff(scores[criterion]) < -1e-5) for criterion in ("gain", "iggi")]
        rows.append([name, *map(str, [len(scores["gain"]) - 1, *falls])])
    figure.legend(*columns[0][0].get_legend_handles_labels(), loc="outside right center")
    return Table("Attribute chain.", ["set", "steps", "gain falls", "IgGi falls"], rows), figure
