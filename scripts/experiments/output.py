"""Markdown tables and plots."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]

    def markdown(self) -> str:
        rows = [self.header, *self.rows]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        rows.insert(1, ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])])
        padded = ([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])] for row in rows)
        return f"{self.title}\n\n" + "\n".join(f"| {' | '.join(row)} |" for row in padded)


def refresh(page: Path, tables: Mapping[str, Table]) -> None:
    """Replace what stands between `<!-- name -->` and `<!-- end -->` with the table of that name."""

    def block(match: re.Match[str]) -> str:
        return f"<!-- {match[1]} -->\n{tables[match[1]].markdown()}\n<!-- end -->"

    marked = re.compile(rf"<!-- ({'|'.join(tables)}) -->.*?<!-- end -->", re.DOTALL)
    page.write_text(marked.sub(block, page.read_text("utf-8")), "utf-8")


def panels(n_rows: int, titles: Sequence[str]) -> tuple[Figure, Sequence[Sequence[Axes]]]:
    """Return a figure, and for each title a column of panels."""
    figure = Figure(figsize=(3.2 * len(titles), 1 + 1.8 * n_rows), dpi=90, layout="constrained")
    columns = figure.subplots(n_rows, len(titles), sharex="col", squeeze=False).T
    for column, title in zip(columns, titles, strict=True):
        column[0].set_title(title)
        for axes in column:
            axes.grid(alpha=0.3)
    return figure, columns.tolist()
