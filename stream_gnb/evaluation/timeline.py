"""A model's scorecard for the whole stream, and one for each block of consecutive rows."""

from itertools import pairwise

from stream_gnb.stream.scorecard import Scorecard, Scored, joined

MOST_BLOCKS = 32  # With more, they are joined in pairs. So a long stream has from half as many to this many.
SHORTEST_BLOCK = 4
LONG_BLOCK = 500


class Timeline:
    def __init__(self) -> None:
        self.whole = Scorecard()
        self._blocks: list[Scorecard] = []
        self._rows, self._block_rows = 0, SHORTEST_BLOCK

    def record(self, batch: Scored) -> None:
        for scored in joined([batch]):
            self.whole.record(scored)
            count = len(scored.predicted)
            start, self._rows = self._rows, self._rows + count
            while self._rows > MOST_BLOCKS * self._block_rows:
                self._join_pairs()
            edges = range(-start % self._block_rows or self._block_rows, count, self._block_rows)
            for first, stop in pairwise([0, *edges, count]):
                if (start + first) // self._block_rows == len(self._blocks):
                    self._start_block()
                self._blocks[-1].record(scored.part(first, stop))

    @property
    def blocks(self) -> list[Scorecard]:
        """They are equally long, but for the last, which takes in the remainder."""
        full = max(self._rows // self._block_rows, 1)
        return [*self._blocks[: full - 1], Scorecard.total(self._blocks[full - 1 :])]

    def _join_pairs(self) -> None:
        self._blocks = [Scorecard.total(self._blocks[i : i + 2]) for i in range(0, len(self._blocks), 2)]
        self._block_rows *= 2
        self._thin(self._blocks)

    def _start_block(self) -> None:
        self._thin(self._blocks[-1:])
        self._blocks.append(Scorecard())

    def _thin(self, blocks: list[Scorecard]) -> None:
        """A long block would take as much memory as the whole, and needs less detail."""
        for block in blocks if self._block_rows >= LONG_BLOCK else ():
            block.tally.thin()
