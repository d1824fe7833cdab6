"""Where to go on in an input partition. The snapshot is the authority; any doubt is a refusal."""

import logging
from typing import Literal, NamedTuple

from stream_gnb.kafka.clients.port import Partition
from stream_gnb.kafka.state import Cursor
from stream_gnb.kafka.state.encoding import StateConflict

log = logging.getLogger(__name__)

ResumeFrom = Literal["state", "group"] | None


class Extent(NamedTuple):
    """An input partition as the broker has it now."""

    partition: Partition
    topic_id: str
    first: int
    end: int
    committed: int | None  # The group's offset.


def resume(saved: Cursor | None, start: int | None, extent: Extent, resume_from: ResumeFrom) -> Cursor:
    """`start` is where the group began, if the partition was there by then."""
    conflict = _conflict(saved, extent)
    if saved and saved.topic_id != extent.topic_id:
        saved = None
    wanted = saved.next if saved else start
    if conflict and resume_from == "group":
        wanted = extent.committed
    offset = wanted if wanted is not None and extent.first <= wanted <= extent.end else extent.first
    if conflict:
        settle(f"{extent.partition}: {conflict}", resume_from)
    return Cursor(extent.topic_id, saved.first if saved else offset, offset)


def settle(conflict: str, resume_from: ResumeFrom) -> None:
    """Go on past a conflict only if the user has chosen how."""
    if resume_from is None:
        raise StateConflict(conflict)
    log.warning("Going on because `resume_from` is %r. %s", resume_from, conflict)


def _conflict(saved: Cursor | None, extent: Extent) -> str | None:
    if saved is None:
        if extent.committed is None:
            return None
        return (
            f"the group is at offset {extent.committed}, but its state is missing. Check `state_topic`, "
            "or pass `resume_from=group` to go on from there without what was learned."
        )
    state = f"the state is at offset {saved.next}"
    from_first = f"Pass `resume_from=state` to keep the model and go on from offset {extent.first}."
    if saved.topic_id != extent.topic_id:
        return f"{state} of another topic, so the input was recreated or renamed. {from_first}"
    if saved.next < extent.first:
        return f"{state}, but retention has deleted all before {extent.first}. {from_first}"
    if saved.next > extent.end:
        return f"{state}, but the partition now ends at {extent.end}. {from_first}"
    if extent.committed not in (None, saved.next):
        return (
            f"{state}, but the group's offset was reset to {extent.committed}. Pass `resume_from=state` "
            "to undo the reset, or `resume_from=group` to skip or repeat the records between."
        )
    return None
