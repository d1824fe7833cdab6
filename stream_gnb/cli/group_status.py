"""What `status` says of a group, gathered from its state."""

from typing import Any

import msgspec

from stream_gnb.errors import quoted
from stream_gnb.evaluation.features import feature_statuses, feature_table
from stream_gnb.evaluation.thresholds import threshold_rows
from stream_gnb.evaluation.wording import (
    Table,
    class_named,
    is_rare,
    quality_columns,
    quality_notes,
    threshold_table,
)
from stream_gnb.kafka.lag import Activity
from stream_gnb.kafka.state import GroupState
from stream_gnb.model import Label, Threshold
from stream_gnb.stream.outcome import Counts
from stream_gnb.stream.scorecard import Scorecard

ALWAYS_SHOWN = ("lag", "predicted", "learned", "rejected", "waiting")
SHOWN_IF_ANY = ("defaulted", "expired", "evicted", "orphans", "skipped", "tombstones", "left_out")


class GroupStatus:
    def __init__(self, state: GroupState, activity: Activity, positive: Label | None) -> None:
        manifest, model, shards = state.manifest, state.model(), state.scorecards()
        self.group, self._activity = manifest.group, activity
        self._all_time = Scorecard.total(shard.all_time for shard in shards)
        self._recent = Scorecard.total(shard.recent for shard in shards)
        self.cards = {"Recent": self._recent, "All time": self._all_time}

        stored = manifest.threshold
        self.threshold = Threshold(stored.label, stored.probability) if stored else None
        if positive is not None:
            self.positive: Label | None = class_named(positive, model.classes)
        else:
            self.positive = stored.label if stored else self._all_time.rarer_of_two()

        progress = [snapshot.progress for snapshot in state.snapshots.values()]
        self._counts = {
            "lag": sum(activity.lag.values()),
            **msgspec.structs.asdict(sum((part.counts for part in progress), Counts())),
            "rejected": sum(part.rejected for part in progress),
            "waiting": sum(part.join.waiting for part in progress if part.join),
        }
        self._features = feature_statuses(model, manifest.plan, state.watches())

    def summary(self) -> dict[str, Any]:
        return {
            "group": self.group,
            "workers": self._activity.workers,
            **self._counts,
            "lag_by_topic": self._activity.lag,
            "threshold": self.threshold and self.threshold._asdict(),
            "quality": self._all_time.quality(self.positive),
            "recent_quality": self._recent.quality(self.positive),
            "thresholds": threshold_rows(self._recent, self.positive, self.threshold),
            "features": self._features,
        }

    def headline(self) -> str:
        workers = self._activity.workers
        state = f"is running with {workers:,} worker{'s' * (workers > 1)}" if workers else "is stopped"
        if self.threshold:
            label, probability = self.threshold
            state += f", and predicts {quoted(label)} from a probability of {probability}"
        rest = "" if self._all_time.rows else " No prediction has had its label yet."
        return f"Group {quoted(self.group)} {state}.{rest}"

    def tables(self) -> list[Table]:
        shown = [*ALWAYS_SHOWN, *(name for name in SHOWN_IF_ANY if self._counts[name])]
        counts = {name.replace("_", " ").capitalize(): f"{self._counts[name]:,}" for name in shown}
        tables = [Table.of([counts], range(len(counts)))]
        rare = is_rare(self._all_time, self.positive)
        if rows := [
            {"Labels": title, "Scored": f"{quality.rows:,}", **quality_columns(quality, rare)}
            for title, card in self.cards.items()
            if (quality := card.quality(self.positive))
        ]:
            notes = quality_notes(self._all_time, self.positive)
            tables.append(Table.of(rows, range(1, len(rows[0])), "Quality", notes))
        return [*tables, feature_table(self._features)] if self._features else tables

    def threshold_tables(self) -> list[Table]:
        rows = threshold_rows(self._recent, self.positive, self.threshold)
        if self.positive is None or not rows:
            return []
        return [threshold_table(self.positive, rows, "recent labels")]
