"""Tallies a table that was scored already, from groups of (label, answer, weight, whether all are sound)."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from spark_cgdt.core.errors import DataError
from spark_cgdt.core.model.scores import Scores, merge_scores, scores_of


def checked_weights(values: Sequence[Any], weights: Any, are_sound: Any) -> np.ndarray:
    """`values` are the labels and answers that occur."""
    if any(value is None or value != value for value in values):
        raise DataError("Some rows have no label or no prediction. Filter them out first.")
    if not np.all(are_sound) or not np.isfinite(weights := np.array(weights, float)).all():
        raise DataError("Some weights are null, negative or not finite. Mend or drop those rows.")
    return weights


def tally_groups(place_of: Mapping[str, int], batches: Iterator[pa.RecordBatch]) -> list[Scores]:
    return merge_scores(_tally(place_of, batch) for batch in batches)


def _tally(place_of: Mapping[str, int], batch: pa.RecordBatch) -> list[Scores]:
    coded, answers = batch.column(0).dictionary_encode(null_encoding="encode"), batch.column(1)
    labels, numbers = (
        coded.dictionary.to_pylist(),
        (own.to_numpy(zero_copy_only=False) for own in batch.columns[2:]),
    )
    weights = checked_weights(labels + [None] * bool(answers.null_count), *numbers)
    if not (counted := weights > 0).any():
        return []
    truth = np.array([place_of.get(spelled_label(label), -1) for label in labels])[coded.indices.to_numpy()]
    probabilities = answers.flatten().to_numpy().reshape(len(batch), -1)
    return scores_of(probabilities[counted], truth[counted], weights[counted])


def spelled_label(label: Any) -> str:
    """Spell a label as the metadata does: booleans and whole numbers of any type as integers."""
    return label if isinstance(label, str) else str(int(label) if label % 1 == 0 else label)
