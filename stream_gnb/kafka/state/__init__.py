"""The state topic. `entries.py` says what it holds, and `read_state` reads a whole group's."""

from stream_gnb.kafka.state.entries import Cursor, Manifest, Progress, Snapshot
from stream_gnb.kafka.state.group_state import GroupState, read_state

__all__ = ["Cursor", "GroupState", "Manifest", "Progress", "Snapshot", "read_state"]
