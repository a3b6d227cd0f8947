"""Ends a scoring job with its drift: a warning, or a failure before anything is published."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from spark_cgdt.core.errors import CGDTError, ParamError
from spark_cgdt.core.model.base import Model
from spark_cgdt.core.model.drift import LARGE_PSI, Drift, DriftMeter
from spark_cgdt.core.params import NAMES, NOT_NEGATIVE
from spark_cgdt.core.table.columns import TIMESTAMP_KINDS, ColumnFinder
from spark_cgdt.spark.score.outputs import ScoreSummary

_MAX_NAMED_COLUMNS = 5


class DriftError(CGDTError):
    """The table is further from training's than was allowed."""


@dataclass(frozen=True, eq=False)
class DriftCheck:
    model: Model
    max_drift: float | None
    exempt_names: frozenset[str]  # in lower case: columns whose drift is reported but raises no alarm

    @classmethod
    def from_options(
        cls, model: Model, max_drift: float | None, exclude_cols: Sequence[str] | None
    ) -> "DriftCheck":
        if max_drift is not None:
            NOT_NEGATIVE.check(max_drift, "max_drift")
            if model.baseline is None:
                raise ParamError(
                    "This model keeps no record of its training table to measure drift against. "
                    "Train it again."
                )
        columns = [feature.column for feature in model.features]
        finder = ColumnFinder(list({name for column in columns for name in (column.name, column.source)}))
        for name in NAMES.check(exclude_cols or (), "drift_exclude_cols"):
            finder.find(name, "among the model's features, to exclude from the drift check")
        # Every new batch is later than the training rows.
        times = [column.name for column in columns if column.kind in ("date", *TIMESTAMP_KINDS)]
        return cls(model, max_drift, frozenset()).exempt([*times, *(exclude_cols or ())])

    def exempt(self, names: Iterable[str]) -> "DriftCheck":
        return replace(self, exempt_names=self.exempt_names | {name.lower() for name in names})

    def apply(self, summary: ScoreSummary) -> ScoreSummary:
        """Return the summary with its drift. Raises DriftError if that is above `max_drift`."""
        if self.model.baseline is None or summary.rows == 0:
            if self.max_drift is not None:
                raise DriftError(
                    "The table has no rows, so nothing was published. Check the input and any filter on it."
                )
            return summary
        drifts = self._mark_exempt(DriftMeter(self.model, self.model.baseline).drifts(summary.tally))
        checked = [drift for drift in drifts if not drift.is_exempt]
        if self.max_drift is not None and (
            failed := [drift for drift in checked if drift.exceeds(self.max_drift)]
        ):
            raise DriftError(
                f"Drift is above the limit of {self.max_drift:g} in {_describe_drifts(failed)}, so nothing "
                "was published. Check the input. If a column is expected to differ, name it in "
                "--drift-exclude-cols (drift_exclude_cols); if the change is lasting, train again."
            )
        if large := [drift for drift in checked if drift.exceeds(LARGE_PSI)]:
            logging.getLogger("spark_cgdt").warning(
                "Large drift from training in %s.", _describe_drifts(large)
            )
        return replace(summary, drift=drifts, tally=0)

    def _mark_exempt(self, drifts: list[Drift]) -> list[Drift]:
        exempt: set[str | None] = {
            feature.name
            for feature in self.model.used_features
            if {feature.name.lower(), feature.column.source.lower()} & self.exempt_names
        }
        if exempt:
            exempt.add(None)  # the scores move with those columns
        return [replace(drift, is_exempt=drift.column in exempt) for drift in drifts]


def _describe_drifts(drifts: list[Drift]) -> str:
    def describe(drift: Drift) -> str:
        if drift.column is None:
            return f"the scores (PSI {drift.psi:.2f}, mean {drift.found:.4g} against {drift.in_training:.4g})"
        missing = f"{drift.found:.1%} missing against {drift.in_training:.1%}"
        return f"column {drift.column!r} (PSI {drift.psi:.2f}, {missing})"

    described = ", ".join(map(describe, drifts[:_MAX_NAMED_COLUMNS]))
    omitted_count = len(drifts) - _MAX_NAMED_COLUMNS
    return f"{described} and {omitted_count:,} more" if omitted_count > 0 else described
