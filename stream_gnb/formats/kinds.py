"""What a record asks of the stream."""

from enum import IntEnum


class Kind(IntEnum):
    """A format knows the last four from a record's envelope. The plan tells a label from an event."""

    EVENT = 0  # It is predicted, and learned if it has a label.
    LABEL = 1  # The late label of an event.
    TOMBSTONE = 2
    INSERT = 3  # A change event's insert or snapshot read: an event, whose label may be a column's default.
    UPDATE = 4  # A change event's update: a late label if it brings one, and else skipped.
    SKIPPED = 5  # A delete, or anything else that is only counted.
