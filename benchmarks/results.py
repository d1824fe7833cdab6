"""A benchmark's row: how we compare with a peer that was measured in the same run."""

from dataclasses import dataclass
from statistics import geometric_mean


@dataclass
class Result:
    name: str
    peer: str
    ratios: dict[str, float]  # By shape. Higher is better for us.
    target: float | None
    note: str = ""

    @property
    def mean(self) -> float:
        return geometric_mean(self.ratios.values())

    @property
    def is_met(self) -> bool:
        """The mean reaches the target, and no shape falls below half of it."""
        return not self.target or (self.mean >= self.target and min(self.ratios.values()) >= self.target / 2)

    def __str__(self) -> str:
        if not self.ratios:
            return f"{self.name}: {self.note}"
        verdict = f" (target {self.target:.3g}x: {'met' if self.is_met else 'MISSED'})" if self.target else ""
        shapes = ", ".join(
            f"{shape} {ratio:.3g}" if ratio < 999 else f"{shape} {ratio:.0f}"
            for shape, ratio in self.ratios.items()
        )
        lines = [f"{self.name}, against {self.peer}: {self.mean:.4g}x{verdict}", shapes, self.note]
        return "\n    ".join(filter(None, lines))
