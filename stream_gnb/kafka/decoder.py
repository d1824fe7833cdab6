"""A topic's records as named columns. A schema registry that is out is waited for."""

import logging
import time
from collections.abc import Callable
from functools import cache, partial
from typing import TypeVar

from stream_gnb.formats.reader import RecordReader
from stream_gnb.formats.records import Records
from stream_gnb.formats.registry import RegistryUnavailable
from stream_gnb.formats.table import Table
from stream_gnb.kafka.errors import ClientError
from stream_gnb.kafka.state import Manifest
from stream_gnb.kafka.waiting import Waiter
from stream_gnb.kafka.worker_settings import WorkerSettings

T = TypeVar("T")

log = logging.getLogger(__name__)

_RETRY_SECONDS = 1.0


class Decoder:
    """One serves a worker for all its life, since it holds the schemas."""

    def __init__(self, settings: WorkerSettings, waiter: Waiter) -> None:
        kafka, self._mapping, self._waiter = settings.kafka, settings.mapping, waiter
        self._reader = cache(partial(RecordReader, settings.registry))
        # The group drops a member that does not poll, so a longer outage is waited out in new sessions.
        self._patience = min(kafka.outage_timeout_seconds, kafka.max_poll_interval_ms / 2000)
        self.headers = (*self._reader().headers, *settings.mapping.keep_header)

    def read(self, records: Records, manifest: Manifest | None, use: Callable[[Table], T]) -> T:
        """Give the records' table to `use`, which may need the registry too, for the keys.

        A new group has no manifest.
        """
        paths = self._mapping.paths + (manifest.paths if manifest else ())
        reader = self._reader(paths=paths, open_envelopes=not (manifest and manifest.began_without_plan))
        attempts, outage = self._waiter.attempts("the schema registry", self._patience), None
        while True:
            try:
                next(attempts)
                return use(reader.read(records))
            except RegistryUnavailable as error:
                if outage is None:
                    log.warning("%s", error)
                outage = error
                time.sleep(_RETRY_SECONDS)
            except ClientError as deadline:
                raise ClientError(f"{deadline}: {outage}") from outage
