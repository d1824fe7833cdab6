"""The one error of a plan that is the data's fault, and not a setting's."""

from stream_gnb.errors import StreamGNBError


class PlanError(StreamGNBError, ValueError):
    """The first records give no plan. `position` is the line or offset that shows why, if one does."""

    def __init__(self, reason: str, position: int | None = None) -> None:
        super().__init__(reason)
        self.reason, self.position = reason, position
