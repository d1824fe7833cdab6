"""The ways in which a kernel's helper is compiled. None assumes that there is no NaN."""

from typing import Any

from numba.extending import register_jitable

OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy"}

exact = register_jitable(**OPTIONS, forceinline=True, fastmath=False)
summing = register_jitable(**OPTIONS, forceinline=True, fastmath={"reassoc", "contract"})  # May reorder sums.
apart = register_jitable(**OPTIONS, fastmath=False)  # Not inlined: most rows do not run it.
