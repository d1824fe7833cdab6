"""What a worker was asked to do, and whether that fits what its group has done so far."""

import hashlib
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import msgspec
from msgspec.structs import replace

from stream_gnb.errors import InvalidSetting, listed, quoted
from stream_gnb.formats.registry_settings import RegistrySettings
from stream_gnb.kafka.errors import Refusal
from stream_gnb.kafka.settings import KafkaSettings
from stream_gnb.kafka.state.encoding import decode_model
from stream_gnb.kafka.state.entries import MANIFEST, Manifest, StoredThreshold
from stream_gnb.model import Feature, StreamingGNB, Threshold
from stream_gnb.plan import FEATURE_ROLES, EventMapping, Plan, PlanError
from stream_gnb.stream import LateLabels, Processor

_WAYS_OUT = (
    "Leave the setting out, change the group with `stream-gnb reset`, or start a new group (`group_id`)."
)


@dataclass(frozen=True)
class WorkerSettings:
    kafka: KafkaSettings
    model: Mapping[str, Any]  # Those of `StreamingGNB`'s arguments that were given.
    warm_start: StreamingGNB | None
    mapping: EventMapping
    late_labels: LateLabels
    reasons: int
    threshold: Threshold | None
    registry: RegistrySettings | None
    reword: Callable[[str], str]  # For the reasons in dead letters.
    warnings: set[str] = field(default_factory=set)  # Those logged so far, for any partition.

    def __post_init__(self) -> None:
        if self.kafka.label_topic and not self.joins_labels:
            raise InvalidSetting(
                "`label_topic` needs `label_wait_seconds`: how long an event waits for its label."
            )
        StreamingGNB(**self.model)  # It refuses a wrong setting, before anything connects.
        if self.warm_start and (change := self._contradiction(self.warm_start)):
            raise InvalidSetting(f"The warm start was trained with {change}. Use the same settings.")

    @property
    def joins_labels(self) -> bool:
        return self.late_labels.wait_seconds is not None

    @property
    def fingerprint(self) -> str:
        mapping = replace(self.mapping, keep=(), keep_header=())
        has_registry = bool(self.registry and self.registry.url)
        decisive = (mapping, self.late_labels, self.kafka.label_topic, has_registry)
        return hashlib.sha256(msgspec.msgpack.encode(decisive, order="deterministic")).hexdigest()

    def base(self, replaced: Manifest | None) -> StreamingGNB:
        """The model for the group to begin with. One that it had already stays, if it fits the settings."""
        if self.warm_start:
            return self.warm_start
        if replaced is None or self._contradiction(old := decode_model(MANIFEST, replaced.base)):
            return StreamingGNB(**self.model)
        return old if old.classes else _with_categories(old, self.model.get("categorical"))

    def plan_under(self, manifest: Manifest, base: StreamingGNB) -> Plan:
        if manifest.plan:
            return self._applied_to(manifest.plan)
        return Plan.unguessed(self.mapping, base.categorical)

    def processor(self, model: StreamingGNB, plan: Plan) -> Processor:
        return Processor(model, plan, reasons=self.reasons, threshold=self.threshold, warnings=self.warnings)

    def noted_in(self, manifest: Manifest) -> Manifest:
        """The manifest with those of these settings that may change at any start."""
        return replace(
            manifest,
            plan=self._applied_to(manifest.plan) if manifest.plan else None,
            paths=tuple(dict.fromkeys(manifest.paths + self.mapping.paths)),
            input_topic=self.kafka.input_topic,
            label_topic=self.kafka.label_topic,
            dead_letter_topic=self.kafka.dead_letter_topic_name,
            threshold=StoredThreshold(*self.threshold) if self.threshold else None,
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
        # A plan knows the other spellings of a name, so it is the judge of the categories.
        if change := self._contradiction(base, but="categorical" if manifest.plan else None):
            return f"This group learned with {change}. {_WAYS_OUT}"
        if manifest.plan and (change := self._change_of_features(manifest.plan)):
            return f"This group's plan is settled, and the settings would change {change} {_WAYS_OUT}"
        if self.warm_start and self.warm_start.classes and base.to_bytes() != self.warm_start.to_bytes():
            return (
                "This group has already learned, and not from this warm start. "
                "Leave `warm_start` out, or start a new group (`group_id`)."
            )
        return None

    def _applied_to(self, plan: Plan) -> Plan:
        return plan.under(self.mapping, self.model.get("categorical") or ())

    def _change_of_features(self, plan: Plan) -> str | None:
        """The label and the id may move, as when late labels are added. What the model sees may not."""
        try:
            new = self._applied_to(plan)
        except (InvalidSetting, PlanError) as error:
            return f"it. {str(error).partition('. ')[0]}."  # Its advice is for a model file.
        if names := set(plan.having(*FEATURE_ROLES)) ^ set(new.having(*FEATURE_ROLES)):
            return f"the role of {listed(sorted(names))}."
        settings = ("features", "include", "missing")
        return next((f"`{name}`." for name in settings if getattr(plan, name) != getattr(new, name)), None)

    def _contradiction(self, model: StreamingGNB, but: str | None = None) -> str | None:
        """The first setting that was given and that the model does not have, in words."""
        asked = StreamingGNB(**self.model).settings
        if set(asked.categorical) <= set(model.categorical):  # A plan may have found more than were given.
            asked = replace(asked, categorical=model.categorical)
        changes, given = model.settings.differences(asked), self.model.keys() - {but}
        return next((f"{name}={was}, not {now}" for name, was, now in changes if name in given), None)


def base_under(plan: Plan, base: StreamingGNB) -> StreamingGNB:
    """An untrained base takes its categories from the plan. A trained one has given its own to the plan."""
    return base if base.classes else _with_categories(base, plan.categorical)


def _with_categories(untrained: StreamingGNB, names: Collection[Feature] | None) -> StreamingGNB:
    arguments: dict[str, Any] = {**untrained.settings.arguments(), "categorical": names}
    return StreamingGNB(**arguments)
