"""How others follow a fit: to show its progress, or to save and resume it."""

from dataclasses import dataclass

from spark_cgdt.core.data.binner import Binner
from spark_cgdt.core.data.store import BlockStore
from spark_cgdt.core.grow.frontier import Frontier
from spark_cgdt.core.model.nodes import Graft, Nodes


@dataclass(frozen=True)
class Step:
    """A finished step of a fit."""

    name: str
    open_nodes: int
    rows: int
    seconds: float
    # Of a forest:
    n_trees: int = 0
    trees_done: int = 0
    seconds_left: float = 0.0

    def __str__(self) -> str:
        if self.n_trees:
            left = f", about {_duration(self.seconds_left)} left" * (self.trees_done < self.n_trees)
            return f"{self.name}: {self.trees_done:,} of {self.n_trees:,} trees done{left}"
        nodes = f"{self.open_nodes:,} open node{'s' * (self.open_nodes > 1)}, " if self.open_nodes else ""
        return f"{self.name}: {nodes}{self.rows:,} rows, {self.seconds:.2f} s"


def _duration(seconds: float) -> str:
    return f"{max(seconds, 1):.0f} s" if seconds < 120 else f"{seconds / 60:.0f} min"


@dataclass(frozen=True, eq=False)
class Growth:
    """All that is needed to go on after a level, or after a hand-off."""

    tree: Nodes
    open: Frontier  # to be split from counts; all at one depth
    parked: Frontier  # small enough to be finished in one place
    grafts: tuple[Graft, ...] = ()  # what became of nodes that were parked

    @classmethod
    def start(cls, roots: Frontier) -> "Growth":
        return cls(Nodes.leaves(roots.counts), roots, roots[:0])


class Observer:
    """The defaults do nothing."""

    def on_step(self, step: Step) -> None:
        """Hear of a finished step."""

    def resume(self, store: BlockStore, binner: Binner) -> Growth | None:
        """Return an earlier fit's growth on the same rows and parameters, to go on from."""
        return None

    def on_level(self, growth: Growth) -> None:
        """Hear of a level that was finished from counts, or of a hand-off that is not the last."""
