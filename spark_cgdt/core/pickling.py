"""Keeps cached properties out of what travels to executors."""

from dataclasses import fields
from typing import Any


class PicklesFields:
    """A base for dataclasses."""

    def __getstate__(self: Any) -> dict[str, Any]:
        return {spec.name: getattr(self, spec.name) for spec in fields(self)}
