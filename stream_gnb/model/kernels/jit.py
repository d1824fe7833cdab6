"""The ways in which a kernel's helper is compiled. None assumes that there is no NaN."""

from typing import Any

from numba.extending import register_jitable

OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}

exact = register_jitable(**OPTIONS, forceinline=True, fastmath=False)
fused = register_jitable(**OPTIONS, forceinline=True, fastmath={"contract"})  # Rounds a * b + c once.
summing = register_jitable(**OPTIONS, forceinline=True, fastmath={"reassoc", "contract"})  # May reorder sums.
apart = register_jitable(**OPTIONS, fastmath=False)  # Not inlined: it is large, or most rows do not run it.
