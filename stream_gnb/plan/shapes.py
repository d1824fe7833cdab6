"""Where a record keeps its features, and the shapes that would be misread in silence."""

from collections.abc import Sequence
from itertools import repeat

import numpy as np

from stream_gnb.errors import Fault, quoted
from stream_gnb.formats.table import Table
from stream_gnb.model import Bools
from stream_gnb.plan.names import is_within
from stream_gnb.plan.plan import Plan
from stream_gnb.plan.roles import Role
from stream_gnb.plan.values import is_given

_MOST_SUSPECTS = 20  # Each costs a pass over the table.


def flat_and_empty(table: Table, plan: Plan) -> tuple[Bools, Bools]:
    """The records whose features lie at the top, and those that state that they have none."""
    paths, root = table.paths, plan.root
    flat, empty = np.zeros((2, len(table)), bool)
    if not plan.features:
        flat = ~table.having(np.fromiter(map(str.startswith, paths, repeat(root)), bool))
    # The object itself is a field only where it is null or empty. In a table it may be a column's name.
    if root[:-1] in paths and isinstance(values := table.column(root[:-1]), list):
        is_no_value = np.array([value is None or type(value) in (dict, list) for value in values], bool)
        flat &= ~((is_no_value | (not plan.guessed)) & _having(table, root[:-1]))
        empty[:] = [value in ({}, []) for value in values]
    return flat, empty


def misread(table: Table, plan: Plan, labels: Sequence[str]) -> dict[int, Fault]:
    """The records whose shape is not read, by index. A field that is ignored may have any shape."""
    faults: dict[int, Fault] = {}
    if ".indices" not in (text := "".join(table.names)) and ".1." not in text:
        return faults

    def refuse(rows: Bools, holder: str, kind: str, problem: str) -> None:
        if rows.any() and not is_within(plan.name_of(holder), plan.having(Role.IGNORED)):
            fault = Fault(kind, f"{quoted(holder)} {problem}, or name it in `ignore`.")
            faults.update(dict.fromkeys(np.flatnonzero(rows).tolist(), fault))

    endings = (".indices", ".indices.0", *(f".1.{label}" for label in labels))
    for path in [path for path in table.names if path.endswith(endings)][:_MOST_SUSPECTS]:
        if ".indices" in path:
            vector = path.rpartition(".indices")[0]
            rows = (
                _having(table, path)
                & _having(table, f"{vector}.type")
                & is_given(table.column(f"{vector}.size"))
            )
            refuse(rows, vector, "value", "is a sparse vector of Spark. Write it as a list")
        else:
            rows = _having(table, path) & ~_having(table, *labels, *plan.having(Role.ID))
            refuse(rows, path.rpartition(".1.")[0], "json", "holds several rows. Send each as a record")
    return faults


def fields_in_place_of(table: Table, path: str) -> list[str]:
    """Those of the objects or lists at this path. Beside a value at "a", "a.b" is only a name with a dot."""
    inside = [name for name in table.names if name.startswith(f"{path}.")]
    return [] if not inside or (_having(table, path) & _having(table, *inside)).any() else inside


def _having(table: Table, *paths: str) -> Bools:
    wanted = set(paths)
    return table.having([path in wanted for path in table.paths])
