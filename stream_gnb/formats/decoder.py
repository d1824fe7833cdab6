"""What every format of a topic offers: the bodies of records as documents, and perhaps as columns."""

import logging
from codecs import BOM_UTF8
from collections.abc import Sequence
from typing import Any, NamedTuple

import polars as pl

from stream_gnb.errors import Fault
from stream_gnb.formats.json_records import MOST_RECORD_BYTES, parse_json
from stream_gnb.formats.logical import Logical, read
from stream_gnb.formats.table import Mask

MOST_VALUES = 200_000  # In one record.
FEWEST_FOR_COLUMNS = 100  # For fewer records, making columns costs more than it saves.

log = logging.getLogger(__name__)


class Documents(NamedTuple):
    """One for each record. That of a tombstone or a bad record is None."""

    values: list[Any]
    faults: dict[int, Fault]


class Columns(NamedTuple):
    """A batch's values under their dotted paths."""

    frame: pl.DataFrame
    null_records: dict[str, Mask]  # Where a nested record is null as a whole, and so has no fields.


class TooLarge(Exception):
    """A record holds more than MOST_VALUES, or far more than its length suggests."""


class Json(NamedTuple):
    logical: Logical | None = None
    converts: bool = False  # Whether `logical` changes any value.

    def documents(self, bodies: Sequence[bytes | None]) -> Documents:
        parsed, faults = parse_json([body and body.removeprefix(BOM_UTF8) for body in bodies])
        for index, document in enumerate(parsed) if self.converts else ():
            try:
                read(self.logical, document)
            except RecursionError:
                faults[index] = Fault("limit", "The record is nested too deeply to read. Flatten it.")
        values = [None if body is None or i in faults else parsed[i] for i, body in enumerate(bodies)]
        return Documents(values, faults)


class BinaryDecoder:
    """Reads the records of one schema. A format gives `stored_values` and `columns`."""

    logical: Logical | None
    damage: str  # What is wrong with a record that cannot be read.

    def stored_values(self, body: bytes) -> Any:
        """The record as dicts and lists, before its logical types are read."""
        raise NotImplementedError

    def columns(self, bodies: Sequence[bytes]) -> Columns | None:
        """The same values as `documents`, or else None or any exception."""
        raise NotImplementedError

    def documents(self, bodies: Sequence[bytes]) -> Documents:
        documents = Documents([None] * len(bodies), {})
        for index, body in enumerate(bodies):
            try:
                if len(body) > MOST_RECORD_BYTES:
                    raise TooLarge
                documents.values[index] = read(self.logical, self.stored_values(body))
            except TooLarge:
                documents.faults[index] = Fault("limit", "The record holds too much. Send less in each.")
            except MemoryError:
                raise
            except Exception:  # The libraries raise whatever the damage happens to cause.
                documents.faults[index] = Fault("body", f"The record {self.damage}. Check its producer.")
        return documents

    def try_columns(self, bodies: Sequence[bytes]) -> Columns | None:
        """A short cut. It gives up on a batch with any bad record, and `documents` then finds which."""
        if len(bodies) < FEWEST_FOR_COLUMNS or max(map(len, bodies)) > MOST_VALUES:
            return None
        try:
            return self.columns(bodies)
        except (KeyboardInterrupt, SystemExit):
            raise
        except BaseException as error:  # A panic in Rust is no Exception.
            log.debug("Reading a batch record by record, after %s", type(error).__name__)
            return None
