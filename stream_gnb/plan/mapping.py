"""The settings that say where a record keeps its parts, and that override the guess of a plan."""

from typing import Literal

import msgspec

from stream_gnb.errors import InvalidSetting, quoted

MISSING_WORDS = ("", "?", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "null", "NULL", "None")


class EventMapping(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Names of columns, or dotted paths from the top of the record.

    Without `features`, the features are the record's "features" object if it has one, else the whole
    record. A feature's path may start either at the top or inside the features.
    """

    id: str = "id"
    id_from_key: bool = False
    label: str = "label"
    label_id: str | None = None
    weight: str | None = None
    time: str | None = None
    time_format: str | None = None
    features: str | None = None
    include: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    numeric: tuple[str, ...] = ()
    missing: tuple[str, ...] = MISSING_WORDS
    decimal: Literal[".", ","] | None = None
    keep: tuple[str, ...] = ()
    keep_header: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for name in ("include", "ignore", "numeric", "missing", "keep", "keep_header"):
            if isinstance(value := getattr(self, name), str):
                raise InvalidSetting(f"{name} is {quoted(value)}. Give a list, such as [{quoted(value)}].")

    @property
    def paths(self) -> tuple[str, ...]:
        """Every field that the settings ask to be read."""
        parts = (self.id, self.label, self.label_id, self.weight, self.time, self.features)
        return (*filter(None, parts), *self.include, *self.numeric, *self.keep)

    @property
    def missing_words(self) -> tuple[str, ...]:
        """Empty text is always among them."""
        return tuple(dict.fromkeys(("", *self.missing)))
