"""The arrays of a format 1 model, under today's names. Such a model is not calibrated."""

import numpy as np

from stream_gnb.model.layout import Floats

_PLANES = [f"counts.cells.{name}" for name in ("count", "mean", "m2")] + [
    f"adaptation.recent.{name}" for name in ("mid_count", "mid_mean", "fast_count", "fast_mean", "fast_error")
]
_PACE = ("last_key", "predicted", "learned", "idle", "backlog", "lag", "newest")
_MEMORIES = ("long", "fast", "mid", "next_label")
_SAMPLES = 64


def migrated(stored: dict[str, Floats], classes: int, categories: int, adaptive: bool) -> dict[str, Floats]:
    """Raises ValueError or KeyError if the arrays do not fit."""
    planes = 8 if adaptive else 3
    cells = stored["cells"].reshape(classes + 1, planes, stored["cells"].size // ((classes + 1) * planes))
    # Each category's total came before the values. The last row said how many values, and which, were seen.
    tallies = stored["tallies"].reshape(classes + 1, stored["tallies"].size // (classes + 1))
    now, origin = stored["clock"]
    arrays = {name: cells[:, plane] for plane, name in enumerate(_PLANES[:planes])} | {
        "counts.totals": stored["weights"],
        "counts.category_totals": tallies[:-1, :categories],
        "counts.tallies": tallies[:-1, categories:],
        "counts.distinct": tallies[-1, :categories],
        "counts.seen": tallies[-1, categories:],
        "counts.clock.now": now,
        "counts.clock.origin": origin,
    }
    return arrays | _adaptation(stored, classes) if adaptive else arrays


def _adaptation(stored: dict[str, Floats], classes: int) -> dict[str, Floats]:
    mixer = stored["mixer"].reshape(20)
    last_label, pace, reliance, mix, energy = mixer[0], mixer[1:8], mixer[11], mixer[12:16], mixer[16:]
    stamps = stored["samples"].reshape(3, _SAMPLES)
    scores = stored["sample_scores"].reshape(classes, 6, _SAMPLES)
    arrays = {f"pace.{name}": value for name, value in zip(_PACE, pace, strict=True)}
    arrays |= {
        f"stamps.{name}": row for name, row in zip(("key", "predicted_at", "learned_at"), stamps, strict=True)
    }
    arrays |= {"last_label": np.arange(classes) == last_label, "transitions": stored["transitions"]}
    arrays["known"] = scores[:, 4].T
    shared = np.arange(classes + 1) == classes
    for index, name in enumerate(_MEMORIES):
        # The mix was relied on only in part, and the long memory had the rest.
        level = reliance * mix[index] + (1.0 - reliance) * (name == "long")
        arrays[f"trust.level.{name}"] = shared * level
        arrays[f"trust.energy.{name}"] = shared * max(energy[index] - 1.0, 0.0)
        arrays[f"signals.{name}"] = scores[:, index].T
    return {f"adaptation.{name}": array for name, array in arrays.items()}
