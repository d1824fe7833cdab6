"""Where a record keeps its features, and the shapes that would be misread in silence."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from stream_gnb.errors import Fault, quoted
from stream_gnb.formats.table import Table
from stream_gnb.model import Bools
from stream_gnb.plan.names import is_within
from stream_gnb.plan.plan import Plan
from stream_gnb.plan.roles import Role
from stream_gnb.plan.values import is_given


def having(table: Table, chosen: Sequence[bool] | Bools) -> Bools:
    """The records that have any of the chosen fields, which count through the columns and then the cells."""
    chosen, count = np.asarray(chosen, bool), len(table.columns)
    found = np.full(len(table), chosen[:count].any())
    if chosen[count:].any():
        found[table.cells.rows[chosen[count:][table.cells.fields]]] = True
    return found


def paths_of(table: Table) -> tuple[str, ...]:
    return (*table.columns, *table.cells.names)


def flat_and_empty(table: Table, features: str | None) -> tuple[Bools, Bools]:
    """The records whose features lie at the top, and those that state that they have none."""
    root, paths = features or "features", paths_of(table)
    prefix = f"{root}."
    flat = ~having(table, [bool(features) or path.startswith(prefix) for path in paths])
    empty = np.zeros(len(table), bool)
    if root in paths and not isinstance(values := table.column(root), pl.Series):
        present = having(table, [path == root for path in paths])
        flat &= ~(present & [value is None or type(value) in (dict, list) for value in values])
        empty[:] = [value in ({}, []) for value in values]
    return flat, empty


def misread(table: Table, plan: Plan, labels: Sequence[str]) -> dict[int, Fault]:
    """The records whose shape is not read, by index. A field that is ignored may have any shape."""
    faults: dict[int, Fault] = {}
    paths, root = paths_of(table), f"{plan.features or 'features'}."

    def have(*wanted: str) -> Bools:
        return having(table, [path in wanted for path in paths])

    def refuse(rows: Bools, holder: str, kind: str, problem: str) -> None:
        if not is_within(holder.removeprefix(root), plan.having(Role.IGNORED)):
            fault = Fault(kind, f"{quoted(holder)} {problem}, or name it in `ignore`.")
            faults.update(dict.fromkeys(np.flatnonzero(rows).tolist(), fault))

    endings = (".size", *(f".1.{label}" for label in labels))
    for path in [path for path in table.names if path.endswith(endings)]:
        if path.endswith(".size"):
            vector = path.removesuffix(".size")
            if f"{vector}.type" in table.names:
                rows = have(f"{vector}.indices", f"{vector}.indices.0") & is_given(table.column(path))
                refuse(rows, vector, "value", "is a sparse vector of Spark. Write it as a list")
        else:
            rows = have(path) & ~have(*labels, *plan.having(Role.ID))
            refuse(rows, path.rpartition(".1.")[0], "json", "holds several rows. Send each as a record")
    return faults
