"""Samples of the input, read from outside the group, and the plan that they suggest."""

import logging
import math
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from itertools import accumulate

import numpy as np

from stream_gnb.errors import Fault
from stream_gnb.formats.kinds import Kind
from stream_gnb.formats.records import Records
from stream_gnb.formats.table import Table
from stream_gnb.kafka.clients import Clients
from stream_gnb.kafka.clients.port import Bound, Consumer, Fetched, Partition
from stream_gnb.kafka.decoder import Decoder
from stream_gnb.kafka.waiting import Waiter
from stream_gnb.model import StreamingGNB
from stream_gnb.plan import SAMPLE_ROWS, Batch, BatchReader, EventMapping, Plan, guess_plan
from stream_gnb.stream.mapping_check import PATIENCE, all_rejected

log = logging.getLogger(__name__)

_FEW_EVENTS = 100
_SAMPLE_BYTES = 16_000_000


class Sampler:
    def __init__(
        self, clients: Clients, decoder: Decoder, waiter: Waiter, starts: Mapping[Partition, int]
    ) -> None:
        """It reads from `starts` on. If few records come after those, it begins with some from before."""
        self._clients, self._decoder, self._waiter = clients, decoder, waiter
        self._faults = 0
        self.positions = dict(starts)
        firsts, ends = self._offsets("first"), self.ends()
        if sum(ends[partition] - start for partition, start in starts.items()) < SAMPLE_ROWS:
            share = _share(sum(ends[partition] > firsts[partition] for partition in starts))
            starts = {partition: min(start, ends[partition] - share) for partition, start in starts.items()}
        self.positions = {partition: max(start, firsts[partition]) for partition, start in starts.items()}

    def ends(self) -> dict[Partition, int]:
        return self._offsets("stable")

    def guess(
        self, mapping: EventMapping, base: StreamingGNB, meanwhile: Callable[[], None] = lambda: None
    ) -> Plan | None:
        """The plan for a group that begins with `base`, or None if no event has come yet."""
        saved = Plan.of(base) if base.classes else None

        def read(table: Table) -> tuple[Plan, Batch]:
            plan = guess_plan(table, mapping, categorical=base.categorical, saved=saved)
            return plan, BatchReader(plan).read(table)

        for sample in self.samples(meanwhile):
            plan, batch = self._decoder.read(records_of(sample), None, read)
            is_event = np.isin(batch.kinds, (Kind.EVENT, Kind.INSERT))
            is_event[list(batch.faults)] = False
            events = np.flatnonzero(is_event).tolist()
            if plan.has_features and events:
                if len(events) < _FEW_EVENTS and not saved:
                    log.warning("The plan is guessed from few events (%d), so check it.", len(events))
                return plan
            advice = "Name a field in `numeric` or `categorical`."
            no_feature = Fault("empty", f"No field is a feature: {'; '.join(plan.describe())}. {advice}")
            self._note_faults(batch, dict.fromkeys(events, no_feature) | batch.faults)
        return None

    def samples(self, meanwhile: Callable[[], None] = lambda: None) -> Iterator[list[Fetched]]:
        """Up to the present end. The first has equal parts from the partitions that have any records left.

        A sample is used up only when the next is asked for.
        """
        ends, reach = self.ends(), 1
        while starts := {p: position for p, position in self.positions.items() if position < ends[p]}:
            stops = {p: min(ends[p], start + reach * _share(len(starts))) for p, start in starts.items()}
            found = self._read(starts, stops, meanwhile)
            for sample in [found] if found and reach == 1 else _one_by_one(found):
                yield sample
                self.positions |= {part.partition: part.position for part in sample}
                meanwhile()
            self.positions |= stops
            reach *= 8  # A seek is slow, and the first event may lie behind a long run of labels.

    def _read(
        self, starts: dict[Partition, int], stops: dict[Partition, int], meanwhile: Callable[[], None]
    ) -> list[Fetched]:
        """A partition whose records are large has its stop brought nearer."""
        sample, room = [], dict.fromkeys(starts, _SAMPLE_BYTES // len(starts))
        self._consumer.read_from(starts)
        for fetched in self._waiter.read_until(self._consumer, starts, stops):
            partition = fetched.partition
            if count := bisect_left(fetched.offsets, stops[partition]):
                sizes = list(accumulate(len(value or b"") for value in fetched.values[:count]))
                sample.append(_part(fetched, slice(min(count, bisect_left(sizes, room[partition]) + 1))))
                room[partition] -= sizes[-1]
                if room[partition] <= 0:
                    stops[partition] = sample[-1].position
            if fetched.position >= stops[partition]:
                self._consumer.pause(partition)
            meanwhile()
        return sorted(sample, key=lambda fetched: fetched.partition)  # Whichever answered first.

    def _note_faults(self, batch: Batch, faults: Mapping[int, Fault]) -> None:
        if faults:
            example = batch.reject(min(faults), faults[min(faults)])
            if not self._faults:
                log.warning("The record at offset %d gives no plan: %s", example.position, example.reason)
            self._faults += len(faults)
            if self._faults >= PATIENCE:
                raise all_rejected(example)

    @cached_property
    def _consumer(self) -> Consumer:
        return self._clients.consumer(in_group=False, headers=self._decoder.headers)

    def _offsets(self, bound: Bound) -> dict[Partition, int]:
        admin, partitions = self._clients.admin, list(self.positions)
        return self._waiter.retry("the input's offsets", lambda: admin.offsets(partitions, bound))


def _one_by_one(found: list[Fetched]) -> Iterator[list[Fetched]]:
    for fetched in found:
        for start in range(0, len(fetched.offsets), SAMPLE_ROWS):
            yield [_part(fetched, slice(start, start + SAMPLE_ROWS))]


def _part(fetched: Fetched, span: slice) -> Fetched:
    return Fetched(
        fetched.partition,
        fetched.keys[span],
        fetched.values[span],
        fetched.offsets[span],
        fetched.timestamps_ms[span],
        position=fetched.offsets[span][-1] + 1,
        headers={name: column[span] for name, column in fetched.headers.items()},
    )


def records_of(sample: list[Fetched]) -> Records:
    return Records(
        values=[value for part in sample for value in part.values],
        positions=[offset for part in sample for offset in part.offsets],
        keys=[key for part in sample for key in part.keys],
        times=[stamp / 1000 if stamp >= 0 else math.nan for part in sample for stamp in part.timestamps_ms],
        headers={name: [v for part in sample for v in part.headers[name]] for name in sample[0].headers},
    )


def _share(partitions: int) -> int:
    return math.ceil(SAMPLE_ROWS / max(1, partitions))
