"""Stops a group that rejects all of its first records, before its whole input drains into dead letters."""

from collections.abc import Collection

from stream_gnb.kafka.state.store import Store
from stream_gnb.stream import MappingCheck, Outcome, WrongMapping


class FirstRecordsCheck:
    def __init__(self, store: Store, epoch: int, owned: Collection[int]) -> None:
        self._store, self._epoch, self._owned = store, epoch, owned
        accepted, self._rejected = self._stored_totals(own=True)
        self.has_passed = bool(accepted or self._stored_totals(own=False)[0])

    def observe(self, outcome: Outcome) -> None:
        if self.has_passed:
            return
        accepted, rejected = self._stored_totals(own=False)
        try:
            MappingCheck(accepted, self._rejected + rejected).observe(outcome)
        except WrongMapping:
            self._store.load_all_snapshots()  # A peer's first good record may not have been shared yet.
            accepted, _ = self._stored_totals(own=False)
            if not accepted:
                raise
        self._rejected += len(outcome.rejects)
        self.has_passed = bool(accepted or outcome.counts.accepted)

    def _stored_totals(self, *, own: bool) -> tuple[int, int]:
        """The records accepted and rejected, by this worker's partitions or by the others."""
        found = [s.progress for n, s in self._store.snapshots().items() if (n in self._owned) == own]
        rejected = sum(progress.rejected for progress in found if progress.epoch == self._epoch)
        return sum(progress.counts.accepted for progress in found), rejected
