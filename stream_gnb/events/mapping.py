"""Settings: where a record keeps its parts, and how long an event waits for its label."""

import math

import msgspec

from stream_gnb.errors import InvalidSetting
from stream_gnb.plan import MISSING_WORDS as MISSING_WORDS
from stream_gnb.plan import EventMapping as EventMapping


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
