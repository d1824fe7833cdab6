"""Which manifest a worker goes on under. Only the owner of partition 0 writes one, which settles any race.

A group's first manifest fixes where it starts. The plan is added once there is an event to guess it from.
"""

import logging
import math
from collections.abc import Callable, Mapping

from msgspec.structs import replace

from stream_gnb.kafka.clients import Clients
from stream_gnb.kafka.clients.port import Partition, Topic
from stream_gnb.kafka.decoder import Decoder
from stream_gnb.kafka.errors import Refusal
from stream_gnb.kafka.sampler import Sampler
from stream_gnb.kafka.state.encoding import corrupt, decode_model
from stream_gnb.kafka.state.entries import MANIFEST, Manifest
from stream_gnb.kafka.state.store import Store
from stream_gnb.kafka.topics import input_topics, start_offsets
from stream_gnb.kafka.waiting import Waiter
from stream_gnb.kafka.worker_settings import WorkerSettings, base_under

log = logging.getLogger(__name__)

# The first records of an empty topic are given a moment to gather, since more make a better guess.
_LOOK_SECONDS = 0.25
_GATHER_SECONDS = 2.0


class TryAgain(Exception):
    """The group is rebalancing, or another worker has yet to write the manifest."""


class Manifests:
    def __init__(
        self,
        settings: WorkerSettings,
        topics: Mapping[str, Topic],
        clients: Clients,
        store: Store,
        decoder: Decoder,
        waiter: Waiter,
    ) -> None:
        self._settings, self._topics, self._clients, self._store = settings, topics, clients, store
        self._decoder, self._waiter = decoder, waiter
        self._sampler: Sampler | None = None
        self._announced: list[str] = []
        self._last_ends: dict[Partition, int] = {}
        self._look_at, self._gather_until = -math.inf, math.inf

    def choose(self, *, may_write: bool, meanwhile: Callable[[], None]) -> Manifest:
        settings, store = self._settings, self._store
        found = store.manifest()
        objection = None
        if found:
            settings.check_group(found)
            objection = settings.objection(found)
        if found is None or objection or found.fingerprint != settings.fingerprint:
            if not self._has_accepted():
                store.load_all_snapshots()
            if store.manifest() is not found:
                raise TryAgain  # It was written just now.
            if found and found.plan and not objection and not self._has_processed():
                # Nothing speaks against the plan, so it still supplies the settings that were left out.
                found = replace(found, fingerprint=settings.fingerprint)
            elif not self._has_accepted():
                # Nothing was learned, so any setting may change, and rejected records get another chance.
                if not may_write:
                    raise TryAgain
                found, objection = self._started_over(found) if found else self._first(), None
        if found is None:
            raise corrupt(MANIFEST, "is missing")
        if objection:
            raise Refusal(objection)
        if may_write:
            found = settings.noted_in(self._with_plan(found, meanwhile) if found.awaits_plan else found)
            inputs = self._topics[settings.kafka.input_topic].partitions
            found = replace(found, shards=max(found.shards, inputs, *(n + 1 for n in store.snapshots())))
        return found

    def announce(self, manifest: Manifest) -> None:
        """Log the plan, unless it is the one that was last logged."""
        lines = list(manifest.plan.describe()) if manifest.plan else []
        if manifest.awaits_plan:
            lines = [f'none yet. Waiting for the first events in "{self._settings.kafka.input_topic}".']
        if lines != self._announced:
            self._announced = lines
            for line in lines:
                log.info("Plan: %s", line)

    def is_outdated(self, manifest: Manifest, now: float, *, may_write: bool) -> bool:
        """Whether `choose` would now give a manifest that makes the tasks work otherwise."""
        if found := self._store.manifest():
            self._settings.check_group(found)
            if found.succeeds(manifest):
                return True
        return manifest.awaits_plan and may_write and self._has_gathered_records(now)

    def has_unseen_records(self) -> bool:
        """Whether records have come that no guess has looked at."""
        if self._sampler is None:
            return False
        self._last_ends = self._sampler.ends()
        return any(self._last_ends[p] > position for p, position in self._sampler.positions.items())

    def _has_gathered_records(self, now: float) -> bool:
        if now < self._look_at:
            return False
        self._look_at, before = now + _LOOK_SECONDS, self._last_ends
        if not self.has_unseen_records():
            return False
        self._gather_until = min(self._gather_until, now + _GATHER_SECONDS)
        return self._last_ends == before or now >= self._gather_until

    def _has_accepted(self) -> bool:
        return any(snapshot.progress.counts.accepted for snapshot in self._store.snapshots().values())

    def _has_processed(self) -> bool:
        return self._has_accepted() or any(s.progress.rejected for s in self._store.snapshots().values())

    def _first(self) -> Manifest:
        kafka = self._settings.kafka
        partitions = {topic: self._partitions(topic) for topic in input_topics(kafka)}
        everywhere = [partition for found in partitions.values() for partition in found]
        offsets = start_offsets(self._clients.admin, kafka, everywhere, self._waiter)
        return Manifest(
            group=kafka.group_id,
            state_partitions=self._store.partitions,
            base=self._settings.base(None).to_bytes(),
            fingerprint=self._settings.fingerprint,
            awaits_plan=True,
            starts={self._topics[t].id: [offsets[p] for p in found] for t, found in partitions.items()},
        )

    def _started_over(self, old: Manifest) -> Manifest:
        log.info("The settings changed before any record was accepted, so the group starts over.")
        base, fingerprint = self._settings.base(old).to_bytes(), self._settings.fingerprint
        self._sampler = None
        # The records of the dead letters so far are about to be read again, so `replay` must not send them.
        letters = self._partitions(topic := self._settings.kafka.dead_letter_topic_name)
        ends = self._waiter.offsets(self._clients.admin, letters, "written")
        starts = old.starts | {self._topics[topic].id: [ends[partition] for partition in letters]}
        return replace(
            old,
            base=base,
            fingerprint=fingerprint,
            epoch=old.epoch + 1,
            starts=starts,
            plan=None,
            awaits_plan=True,
        )

    def _with_plan(self, manifest: Manifest, meanwhile: Callable[[], None]) -> Manifest:
        topic = self._settings.kafka.input_topic
        if self._sampler is None:
            topic_id = self._topics[topic].id
            starts = {p: manifest.start(topic_id, p.number) or 0 for p in self._partitions(topic)}
            self._sampler = Sampler(self._clients, self._decoder, self._waiter, starts)
        base = decode_model(MANIFEST, manifest.base)
        plan = self._sampler.guess(self._settings.mapping, base, meanwhile)
        self._gather_until = math.inf
        if plan is None:
            return manifest
        return replace(manifest, base=base_under(plan, base).to_bytes(), plan=plan, awaits_plan=False)

    def _partitions(self, topic: str) -> list[Partition]:
        return [Partition(topic, number) for number in range(self._topics[topic].partitions)]
