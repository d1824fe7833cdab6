"""The ways in which a kernel's helper is compiled. None assumes that there is no NaN."""

from typing import Any

from numba.core import codegen, compiler
from numba.extending import register_jitable


class _LinkedOnly(codegen.JITCodeLibrary):
    """A helper's code, which only ever runs as part of a kernel.

    numba would optimise each helper and make machine code of it, and again within each caller up to the
    kernel. Leaving that to the kernel saves a third of the time to compile.
    """

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True

    @property
    def codegen(self) -> Any:
        return self  # Only `set_env` is asked of it.

    def set_env(self, *_: Any) -> None:
        """There is no machine code to give an environment to."""


class _HelperCompiler(compiler.Compiler):
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _LinkedOnly(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_HELPER = OPTIONS | {"pipeline_class": _HelperCompiler}

exact = register_jitable(**_HELPER, forceinline=True, fastmath=False)
fused = register_jitable(**_HELPER, forceinline=True, fastmath={"contract"})  # Rounds a * b + c once.
apart = register_jitable(**_HELPER, fastmath=False)  # Not inlined: it is large, or most rows do not run it.
