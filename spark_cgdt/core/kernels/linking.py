"""Leaves a helper's optimisation to the kernels that call it, which halves the time to compile.

numba would optimise each helper and make its machine code, and then do both again in every caller up the
chain. A numba that renames what is replaced here just does that again.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from numba.core.compiler import Compiler


class LinkedOnly(Compiler):
    def define_pipelines(self) -> Any:
        state = self.state
        state.library = state.targetctx.codegen().create_library(state.func_id.func_qualname)
        if {"_final_module", "_shared_module"} <= vars(state.library).keys():
            state.library.add_ir_module = partial(_add_for_size, state.library.add_ir_module)
            state.library._optimize_final_module = partial(_keep_for_linking, state.library)
        return super().define_pipelines()


def _add_for_size(add: Callable[[Any], None], module: Any) -> None:
    for function in _defined(module):
        function.attributes.add("optsize")  # helpers' loops are short, and slower if unrolled
    add(module)


def _keep_for_linking(library: Any) -> None:
    library._shared_module = _with_linkage(library._final_module.clone(), "linkonce_odr")
    _with_linkage(library._final_module, "available_externally")  # LLVM makes no code for these


def _with_linkage(module: Any, linkage: str) -> Any:
    for function in _defined(module):
        function.linkage = linkage
    return module


def _defined(module: Any) -> list[Any]:
    return [function for function in module.functions if not function.is_declaration]
