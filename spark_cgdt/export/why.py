"""Why each split was chosen: the winner and its runners-up, in the units that people know."""

import math
from dataclasses import dataclass

import numpy as np

from spark_cgdt.core.kernels.criteria import CRITERIA
from spark_cgdt.core.kernels.records import TIE
from spark_cgdt.core.model.base import Model
from spark_cgdt.core.model.importance import entropy_totals
from spark_cgdt.export.printing import printable

_OUTLOOK_HEADINGS = {"convergence": ["B_conv", "B_diver"], "impurity": ["In 2 levels ↑"], "none": []}


@dataclass(frozen=True)
class Choice:
    """`rivals` hold a feature's place and then the figures that `headings` names; None is not assessed."""

    rivals: list[list[float | None]]  # the winner first
    overruled: bool  # whether the score alone would have chosen the second row
    reason: str


def headings(tree: Model) -> list[str]:
    """Name the figures of a choice. An arrow points the better way."""
    score = "Variance removed ↑" if tree.is_regression else CRITERIA[str(tree.params.criterion)].heading
    return [score, *_OUTLOOK_HEADINGS[str(tree.params.lookahead)]]


def choice_at(tree: Model, node: int, in_forest: bool = False) -> Choice | None:
    """Return None for a leaf, and for a node too small to have kept a record."""
    nodes = tree.nodes
    record = np.searchsorted(nodes.why_node, node)
    if record == len(nodes.why_node) or nodes.why_node[record] != node:
        return None
    splits = nodes.why[record][nodes.why[record]["feature"] >= 0]
    table = np.stack([splits["feature"], *_figures(tree, node, splits)], axis=1)
    table = (table if tree.is_regression else table.round(6)) + 0.0
    names = [printable(tree.features[place].name) for place in splits["feature"]]
    return Choice(
        [[x if math.isfinite(x) else None for x in row] for row in table.tolist()],
        *_reason(tree, splits, names, in_forest),
    )


def reason_without_record(tree: Model) -> str:
    ahead = "" if tree.params.lookahead == "none" else ", or did best two levels down"
    return f"It had the best score{ahead}. The runners-up are not kept for nodes this small."


def _figures(tree: Model, node: int, splits: np.ndarray) -> list[np.ndarray]:
    if tree.is_regression:
        return [-splits[name] * tree.span**2 for name in ("cost", "outlook")][: len(headings(tree))]
    counts = tree.nodes.counts[node] / (tree.units or 1)  # the search counts observations
    entropy, bits_per_row = entropy_totals(counts[None])[0], 1 / (counts.sum() * math.log(2))
    outlooks = {
        "convergence": [splits["outlook"], splits["outlook_branches"]],
        "impurity": [(entropy - splits["outlook"]) * bits_per_row],
        "none": [],
    }[str(tree.params.lookahead)]
    return [CRITERIA[str(tree.params.criterion)].shown(splits["cost"], entropy * bits_per_row), *outlooks]


def _reason(tree: Model, splits: np.ndarray, names: list[str], in_forest: bool) -> tuple[bool, str]:
    """Return whether the lookahead overruled the score, and the reason for the choice."""
    drawn = " of those drawn for this node" * in_forest
    if len(splits) == 1:
        return False, f"No other column{drawn} can split these rows."
    winner, second = splits[:2]
    lead, tie = second["cost"] - winner["cost"], TIE * (abs(winner["cost"]) if tree.is_regression else 1)
    # By rival: how it compares with the winner two levels down. NaN if it was not tried.
    if tree.params.lookahead == "convergence":
        ahead = (
            splits["outlook"] * winner["outlook_branches"] - winner["outlook"] * splits["outlook_branches"]
        )
        is_shorter = ahead[1] == 0 and winner["outlook_branches"] < second["outlook_branches"]
        better = (
            "has as large a share of pure branches, and fewer branches,"
            if is_shorter
            else "has a larger share of pure branches"
        )
        wins_ahead = ahead[1] < 0 or is_shorter
    else:
        ahead, better = winner["outlook"] - splits["outlook"], "does better"
        wins_ahead = ahead[1] < 0
    if lead < -tie or (lead <= tie and wins_ahead and second["feature"] < winner["feature"]):
        why_it = "" if lead < -tie else ", which ties and comes first"
        return True, f"The score alone would choose {names[1]}{why_it}. This split {better} two levels down."
    if lead > tie:
        first = f"It has the best score{drawn}."
    elif wins_ahead:
        first = f"It ties with {names[1]} on the score, and {better} two levels down."
    else:
        is_first = "was drawn first" if in_forest else "comes first in the table"
        first = f"It ties with {names[1]} on the score, and {is_first}."
    if (ahead > 0).any():
        best = names[int(np.nanargmax(ahead))]
        return False, f"{first} Two levels down {best} is ahead, but by no more than chance would give."
    if tree.params.lookahead == "convergence" and (splits["outlook"] > winner["outlook"]).any():
        return (
            False,
            f"{first} A rival has more pure branches, but they are no larger a share of its branches.",
        )
    return False, first
