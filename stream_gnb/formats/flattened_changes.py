"""Change events that Debezium's ExtractNewRecordState has cut down to their rows.

What is left of the envelope is in fields that begin with two underscores. Those stay when a sink writes the
topic to a file, so this works on a table of any format.
"""

import numpy as np

from stream_gnb.formats.envelopes import KINDS
from stream_gnb.formats.kinds import Kind
from stream_gnb.formats.table import Declared, Table, as_list

_PREFIX, _OP, _DELETED = "__", "__op", "__deleted"
_TELLTALES = frozenset([_OP, _DELETED, "__table", "__lsn", "__ts_ms", "__source_ts_ms"])
# With no operation, a row that is not deleted may be new or changed. As an insert it is learned only once.
_KINDS_IF_DELETED = {"true": Kind.SKIPPED, "false": Kind.INSERT}


def mark_flattened_changes(table: Table) -> Table:
    names = [name for name in table.names if name.startswith(_PREFIX)]
    spelt = {name.lower(): name for name in names}  # A warehouse writes them in capitals.
    if _TELLTALES.isdisjoint(spelt):
        return table
    table.declared |= dict.fromkeys(names, Declared.METADATA)
    ops, deleted = (map(_word, as_list(table.column(spelt.get(name, name)))) for name in (_OP, _DELETED))
    kinds = np.fromiter(map(_kind, ops, deleted), np.int8, len(table))
    table.kinds = np.where(table.kinds == Kind.EVENT, kinds, table.kinds)
    return table


def _word(value: object) -> str:
    return str(value).strip().lower()


def _kind(op: str, deleted: str) -> Kind:
    return KINDS.get(op) or _KINDS_IF_DELETED.get(deleted, Kind.EVENT)
