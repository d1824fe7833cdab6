"""One partition's events that wait for their labels, and labels that came before their events."""

import math
from collections.abc import Iterable, Sequence
from copy import deepcopy
from typing import Annotated

import msgspec

from stream_gnb.model import Feature
from stream_gnb.plan.values import label_of
from stream_gnb.stream.journal import Journal
from stream_gnb.stream.label_check import LabelCheck
from stream_gnb.stream.late_labels import LateLabels
from stream_gnb.stream.waiting import WaitingRows

_Natural = Annotated[int, msgspec.Meta(ge=0)]


class JoinState(msgspec.Struct, frozen=True, omit_defaults=True):
    """All that a restore needs beside the journal's chunks. This is a stored format."""

    first_live_chunk: _Natural
    next_chunk: _Natural
    clock: float
    waiting: _Natural
    check: LabelCheck = msgspec.field(default_factory=LabelCheck)
    is_overdue: bool = False
    format_1_categories: tuple[Feature, ...] = ()  # Rows of format 1 do not name theirs.

    @classmethod
    def of_format_1(
        cls,
        first_live_chunk: int,
        next_chunk: int,
        clock: float,
        waiting: int,
        categorical: Sequence[Feature],
    ) -> "JoinState":
        """`categorical` is of the model that wrote the chunks."""
        names = tuple(sorted(categorical, key=str))
        return cls(first_live_chunk, next_chunk, clock, waiting, LabelCheck(has_passed=True), False, names)


class LabelJoin:
    """It holds the state between batches. `matching` takes a batch through it."""

    def __init__(self, settings: LateLabels, partition: int = 0, partitions: int = 1) -> None:
        self.settings = settings
        self.default = label_of(settings.default)
        self.place = partition, partitions
        self.clock = -math.inf
        self.is_overdue = False  # More waits have ended than one batch could see to.
        self.rows = WaitingRows()
        self.check = LabelCheck()
        self.journal = Journal()
        self._format_1_categories: tuple[Feature, ...] = ()

    @classmethod
    def restore(
        cls,
        settings: LateLabels,
        state: JoinState,
        chunks: Iterable[bytes],
        partition: int = 0,
        partitions: int = 1,
    ) -> "LabelJoin":
        """`chunks` are those from `state.first_live_chunk` on, in either format."""
        join = cls(settings, partition, partitions)
        join.clock, join.is_overdue, join.check = state.clock, state.is_overdue, deepcopy(state.check)
        join.journal, join._format_1_categories = Journal(state.first_live_chunk), state.format_1_categories
        join.rows = join.journal.read(chunks, state.format_1_categories)
        return join

    @property
    def waiting(self) -> int:
        return self.rows.count

    @property
    def next_chunk(self) -> int:
        return self.journal.next_chunk

    def take_changes(self) -> list[bytes]:
        """The journal's new chunks, which are numbered on from what `next_chunk` was."""
        return self.journal.take_changes(self.rows)

    @property
    def state(self) -> JoinState:
        """To be stored with the chunks, and so taken after them."""
        check = LabelCheck(has_passed=True) if self.check.has_passed else deepcopy(self.check)
        chunks = self.journal.first_live_chunk, self.journal.next_chunk
        return JoinState(*chunks, self.clock, self.waiting, check, self.is_overdue, self._format_1_categories)
