"""The classes' colours, the same in every picture."""

import functools
import itertools

import numpy as np

# The first ones differ in lightness as well as in hue, for readers who cannot tell hues apart.
_FIRST_COLOURS = ("#3b7dc4", "#ee9b31", "#2a9d7c", "#c8505f", "#8a6fc2", "#8d6a4f", "#e28ac4", "#a3b238")
_N_COLOURS = 64
_SENSITIVITY = np.array([3, 4, 2])  # of the eye, to red, green and blue


def class_colour(place: int) -> str:
    return _colours()[place % _N_COLOURS]


@functools.cache
def _colours() -> list[str]:
    """Each further colour is the farthest from all before it, of those that show on white and on black."""
    cube = np.array(list(itertools.product(range(15, 256, 30), repeat=3)))
    cube = cube[np.abs(cube @ (0.3, 0.59, 0.11) - 135) < 80]
    chosen = [list(bytes.fromhex(colour[1:])) for colour in _FIRST_COLOURS]
    while len(chosen) < _N_COLOURS:
        chosen.append(cube[((cube[:, None] - chosen) ** 2 @ _SENSITIVITY).min(axis=1).argmax()].tolist())
    return ["#" + bytes(colour).hex() for colour in chosen]
