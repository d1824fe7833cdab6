"""The settings of metrics and logs."""

from typing import Literal

import msgspec

from stream_gnb.errors import InvalidSetting


class MonitoringSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The `[monitoring]` table. Without `metrics_port` nothing listens."""

    metrics_port: int | None = None
    metrics_host: str = "127.0.0.1"
    stuck_after_seconds: float = 60.0
    summary_interval_seconds: float = 10.0
    log_format: Literal["plain", "json"] = "plain"
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    def __post_init__(self) -> None:
        if not 0 <= (self.metrics_port or 0) <= 65535:
            raise InvalidSetting("metrics_port must be from 0 (any free port) to 65535.")
        if not self.metrics_host:
            raise InvalidSetting("metrics_host must not be empty. For every interface, say 0.0.0.0.")
        for name in ("stuck_after_seconds", "summary_interval_seconds"):
            if not getattr(self, name) > 0:
                raise InvalidSetting(f"{name} must be above 0.")
