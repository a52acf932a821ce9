"""The decorators that compile the project's per-sample code, and the types that kernels take.

A kernel cannot allocate on the heap: it uses its arguments and the stack arrays of
`smd.dsp.memory`. It thus needs no reference counting, so slicing or passing an array is free.

The classes below override private parts of numba, which is why its minor version is pinned. With
`numba.njit` alone, each of the encoder's few hundred kernels is compiled again for every constant
that it is called with, gets a wrapper for Python, and is optimised again inside each caller: a
first encode then takes minutes.
"""

import gc
from collections.abc import Callable
from types import FunctionType
from typing import Any, cast

import numpy as np
from llvmlite.binding import parse_assembly
from numba import types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.registry import CPUDispatcher
from numba.extending import lower_cast
from numpy.typing import NDArray

from smd.dsp.cache import KernelCache

type Floats = NDArray[np.float32]
type Ints = NDArray[np.int32]
type Bytes = NDArray[np.uint8]
type Records = NDArray[Any]  # a structured array
type Record = Any  # one element, passed by reference; kernels read its fields as attributes

# No fastmath: a kernel must round alike whether it was just compiled or comes from the cache.
_OPTIONS = {
    "nopython": True,
    "_nrt": False,
    "no_cfunc_wrapper": True,
    "no_rewrites": True,  # they serve array expressions, which allocate
    "error_model": "numpy",
}


def _generalise_type(numba_type: types.Type) -> types.Type:
    if isinstance(numba_type, types.NestedArray):
        return types.Array(numba_type.dtype, numba_type.ndim, "C")
    return types.unliteral(numba_type)


@lower_cast(types.NestedArray, types.Array)
def _cast_field_to_array(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    return value


class _NullCodegen:
    """Replaces the code generator of a library that is never compiled to machine code."""

    def set_env(self, name: str, environment: Any) -> None:
        pass


class _CalleeLibrary(JITCodeLibrary):
    """Numba links a function's callees into it, optimises them again and generates machine code, at
    every level of the call tree. This library defers all three to the top-level kernel."""

    def finalize(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True

    @property
    def codegen(self) -> Any:
        return _NullCodegen() if self._finalized else self._codegen

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0


class _KernelLibrary(JITCodeLibrary):
    def finalize(self) -> None:
        """Give callees internal linkage, which lets LLVM remove their unused arguments."""
        callees: dict[_CalleeLibrary, None] = {}
        pending_libraries: list[Any] = self._linking_libraries
        self._linking_libraries: list[Any] = []
        while pending_libraries:
            library = pending_libraries.pop()
            if not isinstance(library, _CalleeLibrary):
                self._linking_libraries.append(library)
            elif library not in callees:
                callees[library] = None
                pending_libraries += library._linking_libraries
                self._final_module.link_in(library._final_module, preserve=True)
        for library in callees:
            for function in library.get_defined_functions():
                self._final_module.get_function(function.name).linkage = "internal"
        super().finalize()

    def _optimize_final_module(self) -> None:
        """One optimisation pass suffices, since there are no reference counts to prune."""
        manager, builder = self._codegen._module_pass_manager()
        manager.run(self._final_module, builder)

    def _get_module_for_linking(self) -> Any:
        """Return empty definitions: nothing links to this library, and the cache loads faster."""
        exported = (
            function
            for function in self.get_defined_functions()
            if function.linkage.name == "external"
        )
        return parse_assembly(
            "".join(f'define void @"{f.name}"() {{ ret void }}\n' for f in exported)
        )


class _CalleeCompiler(Compiler):
    def __init__(self, typing: Any, target: Any, _: Any, *rest: Any) -> None:
        super().__init__(typing, target, _CalleeLibrary(target.codegen(), "callee"), *rest)


class _KernelCompiler(Compiler):
    def __init__(self, typing: Any, target: Any, _: Any, *rest: Any) -> None:
        library = _KernelLibrary(target.codegen(), "kernel")
        library.enable_object_caching()
        super().__init__(typing, target, library, *rest)


class _CalleeDispatcher(CPUDispatcher):
    """A kernel as other kernels call it: compiled once, not per constant and field shape."""

    def get_call_template(self, args: Any, kws: Any) -> Any:
        return super().get_call_template([_generalise_type(arg_type) for arg_type in args], kws)


class _KernelDispatcher(CPUDispatcher):
    """A kernel as Python calls it. Only this form pays for compiling an argument wrapper."""

    def __init__(self, function: FunctionType, is_inlined: bool = False) -> None:
        super().__init__(function, targetoptions=dict(_OPTIONS), pipeline_class=_KernelCompiler)
        self._cache = KernelCache(function)
        self._is_inlined = is_inlined
        self._callee: _CalleeDispatcher | None = None

    def compile(self, signature: Any) -> Any:
        """Suspend garbage collection, which would rescan the compiler's millions of objects."""
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            return super().compile(signature)
        finally:
            if was_collecting:
                gc.enable()

    @property
    def _numba_type_(self) -> types.Dispatcher:
        if self._callee is None:
            options = _OPTIONS | {"no_cpython_wrapper": True, "forceinline": self._is_inlined}
            self._callee = _CalleeDispatcher(
                self.py_func, targetoptions=options, pipeline_class=_CalleeCompiler
            )
        return types.Dispatcher(self._callee)


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` at its first call, or load it from the cache."""
    return cast(Function, _KernelDispatcher(cast(FunctionType, function)))


def inlined_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `kernel`, with forced inlining: for per-coefficient code that LLVM finds too large."""
    return cast(Function, _KernelDispatcher(cast(FunctionType, function), is_inlined=True))
