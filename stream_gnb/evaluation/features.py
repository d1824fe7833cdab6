"""A group's features: what its model has learned of each, and what has come lately."""

import math
from collections.abc import Sequence

import msgspec

from stream_gnb.errors import printable
from stream_gnb.evaluation.wording import Table
from stream_gnb.model import Feature, StreamingGNB
from stream_gnb.plan import Plan, Role
from stream_gnb.stream.feature_watch import FeatureWatch, Learned, Seen, learned

MOST_SHOWN = 60


class FeatureStatus(msgspec.Struct, frozen=True):
    name: Feature
    role: str
    warning: str | None
    learned: Learned | None  # None for a feature that the model does not have.
    earlier: Seen | None  # None for one that is not watched.
    recent: Seen | None


def feature_statuses(
    model: StreamingGNB, plan: Plan | None, watches: Sequence[FeatureWatch]
) -> list[FeatureStatus]:
    """Every field of the plan, the model or a partition's watch."""
    total = sum(watches, FeatureWatch())
    # A change may show in one partition alone, or only in all of them together.
    warnings = {name: sentence for watch in (*watches, total) for name, sentence in watch.warnings().items()}
    seen, known = total.seen(), dict.fromkeys(model.features)
    # The later of these know better. A number may have joined the model since the plan was made.
    roles: dict[Feature, str] = dict(plan.roles.items() if plan else ())
    roles |= {name: "not used" if name in total.unused else Role.NUMBER for name in seen if name not in roles}
    roles |= dict.fromkeys(known, Role.NUMBER) | dict.fromkeys(model.categorical, Role.CATEGORY)
    return [
        FeatureStatus(
            name,
            str(roles.get(name, Role.NUMBER)),
            warnings.get(name),
            learned(model, name) if name in known else None,
            *seen.get(name, (None, None)),
        )
        for name in roles | warnings
    ]


def feature_table(features: Sequence[FeatureStatus]) -> Table:
    """Those with a warning come first."""
    shown = sorted(features, key=lambda feature: feature.warning is None)[:MOST_SHOWN]
    rows = [
        {
            "Feature": printable(feature.name),
            "Role": feature.role,
            "Learned mean": _number(feature.learned.mean) if feature.learned else "",
            "Deviation": _number(feature.learned.deviation) if feature.learned else "",
            "Earlier mean": _number(feature.earlier.mean) if feature.earlier else "",
            "Recent mean": _number(feature.recent.mean) if feature.recent else "",
            "Recently in": f"{feature.recent.share:.0%}" if feature.recent else "",
        }
        for feature in shown
    ]
    notes = [f"Warning: {feature.warning}" for feature in shown if feature.warning]
    notes = notes or ["No feature has changed."]
    if more := len(features) - len(shown):
        notes.append(f"{more:,} more are in the JSON.")
    return Table.of(rows, range(2, 7), "Features", notes)


def _number(value: float | None) -> str:
    if value is None or math.isnan(value):
        return ""
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e9 else f"{value:.4g}"
