"""Settings: where a record keeps its parts, and how long an event waits for its label."""

import math

import msgspec

from stream_gnb.errors import InvalidSetting, quoted

MISSING_WORDS = ("", "?", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "null", "NULL", "None")


class EventMapping(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Dotted paths from the top of the record.

    Without `features`, the features are the record's "features" object if it has one, else the whole
    record. `include` and `ignore` may start either at the top or inside the features.
    """

    id: str = "id"
    id_from_key: bool = False
    label: str = "label"
    weight: str | None = None
    time: str | None = None
    features: str | None = None
    include: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    missing: tuple[str, ...] = MISSING_WORDS

    def __post_init__(self) -> None:
        for name in ("include", "ignore", "missing"):
            if isinstance(value := getattr(self, name), str):
                raise InvalidSetting(f"{name} is {quoted(value)}. Give a list, such as [{quoted(value)}].")


class LateLabels(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The two caps are per partition. Past either, the row that has waited longest is evicted."""

    wait_seconds: float | None = None
    default: bool | int | str | None = None  # The class of an event whose label does not come in time.
    max_waiting: int = 1_000_000
    max_waiting_megabytes: int = 512

    def __post_init__(self) -> None:
        if self.wait_seconds is not None and not 0 < self.wait_seconds < math.inf:
            raise InvalidSetting(
                f"The label wait is {self.wait_seconds} seconds. Give a finite number above 0."
            )
        if self.default is not None and self.wait_seconds is None:
            raise InvalidSetting("A default label needs a time to wait first. Set --label-wait-seconds.")
        if min(self.max_waiting, self.max_waiting_megabytes) < 1:
            raise InvalidSetting("max_waiting and max_waiting_megabytes must be at least 1.")
