"""What a worker was asked to do, and whether that fits what its group has done so far."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import msgspec

from stream_gnb.errors import InvalidSetting, quoted
from stream_gnb.events import EventMapping, LateLabels
from stream_gnb.kafka.errors import Refusal
from stream_gnb.kafka.settings import KafkaSettings
from stream_gnb.kafka.state.encoding import decode_model
from stream_gnb.kafka.state.entries import MANIFEST, Manifest
from stream_gnb.model import StreamingGNB


@dataclass(frozen=True)
class WorkerSettings:
    kafka: KafkaSettings
    model: Mapping[str, Any]  # Those of `StreamingGNB`'s arguments that were given.
    warm_start: StreamingGNB | None
    mapping: EventMapping
    late_labels: LateLabels
    reasons: int

    def __post_init__(self) -> None:
        if self.kafka.label_topic and not self.joins_labels:
            raise InvalidSetting(
                "`label_topic` needs `label_wait_seconds`: how long an event waits for its label."
            )
        StreamingGNB(**self.model)
        if self.warm_start and (change := self._contradiction(self.warm_start)):
            raise InvalidSetting(f"The warm start was trained with {change}. Use the same settings.")

    @property
    def joins_labels(self) -> bool:
        return self.late_labels.wait_seconds is not None

    @property
    def fingerprint(self) -> str:
        decisive = (self.mapping, self.late_labels, self.kafka.label_topic)
        return hashlib.sha256(msgspec.msgpack.encode(decisive, order="deterministic")).hexdigest()

    def base(self, replaced: Manifest | None) -> StreamingGNB:
        """The model for the group to begin with. One that it had already stays, if it fits the settings."""
        if self.warm_start:
            return self.warm_start
        if replaced and not self._contradiction(old := decode_model(MANIFEST, replaced.base)):
            return old
        return StreamingGNB(**self.model)

    def with_topic_names(self, manifest: Manifest) -> Manifest:
        return msgspec.structs.replace(
            manifest,
            input_topic=self.kafka.input_topic,
            label_topic=self.kafka.label_topic,
            dead_letter_topic=self.kafka.dead_letter_topic_name,
        )

    def check_group(self, manifest: Manifest) -> None:
        if manifest.group != self.kafka.group_id:
            raise Refusal(
                f'The state topic "{self.kafka.state_topic_name}" belongs to the group '
                f"{quoted(manifest.group)}. Give each group its own `state_topic`."
            )

    def objection(self, manifest: Manifest) -> str | None:
        """Why this worker cannot go on with the group's model, if it cannot."""
        base = decode_model(MANIFEST, manifest.base)
        if change := self._contradiction(base):
            return (
                f"This group learned with {change}. Leave the setting out, give the group another model "
                "with `stream-gnb reset`, or start a new group (`group_id`)."
            )
        if self.warm_start and base.to_bytes() != self.warm_start.to_bytes():
            return (
                "This group has already learned, and not from this warm start. "
                "Leave `warm_start` out, or start a new group (`group_id`)."
            )
        return None

    def _contradiction(self, model: StreamingGNB) -> str | None:
        """The first setting that was given and that the model does not have, in words."""
        asked = StreamingGNB(**self.model).settings
        if set(asked.categorical) <= set(model.categorical):  # A plan may have found more than were given.
            asked = msgspec.structs.replace(asked, categorical=model.categorical)
        changes = model.settings.differences(asked)
        return next((f"{name}={was}, not {now}" for name, was, now in changes if name in self.model), None)
