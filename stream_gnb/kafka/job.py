"""What a worker was asked to do, and whether that fits what its group has done so far."""

import hashlib
from dataclasses import dataclass

import msgspec

from stream_gnb.errors import InvalidSetting, quoted
from stream_gnb.events import EventMapping, LateLabels
from stream_gnb.kafka.errors import Refusal
from stream_gnb.kafka.settings import KafkaSettings
from stream_gnb.kafka.state import MANIFEST, Manifest, decode_model
from stream_gnb.model import StreamingGNB


@dataclass(frozen=True)
class Job:
    settings: KafkaSettings
    base: StreamingGNB
    is_warm: bool
    mapping: EventMapping
    late_labels: LateLabels
    reasons: int

    def __post_init__(self) -> None:
        if self.settings.label_topic and not self.joins_labels:
            raise InvalidSetting(
                "label_topic needs --label-wait-seconds: how long an event waits for its label."
            )

    @property
    def joins_labels(self) -> bool:
        return self.late_labels.wait_seconds is not None

    def wrote(self, manifest: Manifest) -> bool:
        """Whether the group began with exactly these settings."""
        return manifest.fingerprint == self._fingerprint and not self._has_other_base(manifest)

    def manifest(self, replaced: Manifest | None, state_partitions: int) -> Manifest:
        group, base = self.settings.group_id, self.base.to_bytes()
        if replaced is None:
            return Manifest(group, 0, state_partitions, self._fingerprint, base)
        if not self.is_warm and not difference(decode_model(MANIFEST, replaced.base), self.base):
            base = replaced.base  # A warm start has to be given only once.
        return Manifest(group, replaced.epoch + 1, replaced.state_partitions, self._fingerprint, base)

    def check_group(self, manifest: Manifest) -> None:
        if manifest.group != self.settings.group_id:
            raise Refusal(
                f'The state topic "{self.settings.state_topic_name}" belongs to the group '
                f"{quoted(manifest.group)}. Give each group its own state_topic."
            )

    def check_model(self, manifest: Manifest) -> None:
        if change := difference(decode_model(MANIFEST, manifest.base), self.base):
            raise Refusal(
                f"This group learned with {change}. Put the setting back, or start a new group (--group-id)."
            )
        if self._has_other_base(manifest):
            raise Refusal(
                "This group has already learned, and not from this warm start. "
                "Leave --warm-start out, or start a new group (--group-id)."
            )

    @property
    def _fingerprint(self) -> str:
        decisive = (self.base.settings, self.mapping, self.late_labels, self.settings.label_topic)
        return hashlib.sha256(msgspec.msgpack.encode(decisive, order="deterministic")).hexdigest()

    def _has_other_base(self, manifest: Manifest) -> bool:
        return self.is_warm and decode_model(MANIFEST, manifest.base).to_bytes() != self.base.to_bytes()


def difference(old: StreamingGNB, new: StreamingGNB) -> str | None:
    """The first setting in which two models differ, in words."""
    changes = old.settings.differences(new.settings)
    return next((f"{name}={was}, not {now}" for name, was, now in changes), None)
