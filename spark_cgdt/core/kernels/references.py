"""Lets kernels pass a named tuple as one pointer.

numba would pass every field of every array in it, hundreds of words for each call. That is slow to compile
and to run.
"""

import zlib
from typing import Any, TypeVar

import numba
from numba.core import cgutils, types
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    lower_getattr_generic,
    models,
    register_model,
    typeof_impl,
    unbox,
)

Kind = TypeVar("Kind", bound=type)


class Reference(types.Type):
    def __init__(self, target: Any) -> None:
        self.target = target
        super().__init__(f"&{target}")

    @property
    def mangling_args(self) -> tuple[str, tuple[Any, ...]]:
        return self.target.instance_class.__name__, (zlib.crc32(self.name.encode()),)


def by_reference(kind: Kind) -> Kind:
    """Mark a named tuple that Python makes. Kernels can then read its fields, but make none."""
    typeof_impl.register(
        kind, lambda value, _: Reference(types.NamedTuple([*map(numba.typeof, value)], kind))
    )
    return kind


@register_model(Reference)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Reference) -> None:
        super().__init__(manager, kind, manager.lookup(kind.target).get_value_type().as_pointer())


@unbox(Reference)
def _unbox(kind: Reference, value: Any, call: Any) -> NativeValue:
    whole = call.unbox(kind.target, value)
    return NativeValue(cgutils.alloca_once_value(call.builder, whole.value), whole.is_error, whole.cleanup)


@infer_getattr
class _Fields(AttributeTemplate):
    key = Reference

    def generic_resolve(self, kind: Reference, name: str) -> Any:  # type: ignore[override]
        return dict(zip(kind.target.fields, kind.target.types, strict=True)).get(name)


@lower_getattr_generic(Reference)
def _read_field(context: Any, builder: Any, kind: Reference, pointer: Any, name: str) -> Any:
    field = builder.load(cgutils.gep_inbounds(builder, pointer, 0, kind.target.fields.index(name)))
    field.set_metadata("invariant.load", builder.module.add_metadata([]))
    return field
