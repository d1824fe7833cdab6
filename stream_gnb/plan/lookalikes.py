"""Point out classes or categories that may be one value spelt twice, such as "ok" and "OK".

They stay apart: "a" and "A" can be two classes, and only the user knows.
For the same reason a label such as "None", which counts as missing, is pointed out too.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from stream_gnb.errors import quoted
from stream_gnb.model import Coded, StreamingGNB
from stream_gnb.model.limits import MOST_VALUES_PER_CATEGORY
from stream_gnb.plan.batch import Batch
from stream_gnb.plan.values import label_of

_MOST_NOTICES = 10
_PUNCTUATION = str.maketrans("‘’“”–—_", "''\"\"-- ")  # noqa: RUF001


class Lookalikes:
    def __init__(self, label: str | None, missing: Iterable[str]) -> None:
        self._label, self._missing = label, frozenset(missing)
        self._seen: dict[Any, set[Any]] = defaultdict(set)
        self._by_look: dict[Any, dict[str, str]] = defaultdict(dict)
        self._notices = 0

    def remember(self, model: StreamingGNB) -> None:
        classes, values = model.vocabulary()
        for name, known in [*values.items(), (self._label, classes)]:
            self._by_look[name] |= {_look(value): value for value in known if isinstance(value, str)}
            self._seen[name].update(known)

    def notices(self, batch: Batch) -> Iterator[tuple[int, str]]:
        """A line and a message for each new spelling."""
        labels = [(self._label, batch.rows.labels)] if batch.rows.labels else []
        for name, column in [*batch.rows.categories.items(), *labels]:
            for code, notice in self._new_spellings(name, column):
                if self._notices < _MOST_NOTICES and len(lines := batch.positions[column.codes == code]):
                    self._notices += 1
                    yield lines[0], f"{quoted(name)} {notice}"

    def _new_spellings(self, name: Any, column: Coded) -> Iterator[tuple[int, str]]:
        seen, by_look = self._seen[name], self._by_look[name]
        for code, written in enumerate(column.values):
            if not isinstance(written, str) or written in seen or len(seen) >= MOST_VALUES_PER_CATEGORY:
                continue
            seen.add(written)
            if not isinstance(value := label_of(written), str):
                continue
            if value in self._missing:
                if name == self._label and value.isalpha():
                    advice = "If it is a class, pass `missing` with only the words that mean missing."
                    yield code, f"is {quoted(value)}, which counts as no label. {advice}"
            elif (other := by_look.setdefault(_look(value), value)) != value:
                both = f"has both {quoted(other)} and {quoted(value)}"
                yield code, f"{both}, which count as two values. If they are one, spell them alike."


def _look(value: str) -> str:
    plain = unicodedata.normalize("NFKC", value).casefold().translate(_PUNCTUATION)
    plain = re.sub(r"^(-?[0-9]+\.[0-9]+?)0+$", r"\1", plain)
    return " ".join(plain.removesuffix(".").split())
