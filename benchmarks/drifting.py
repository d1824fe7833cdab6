"""Seeded streams that drift: from River's generators, and sensors whose label comes in long runs."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import chain

import numpy as np
from river.datasets import synth

ROWS = 12_000
Stream = tuple[np.ndarray, list[int]]


def collect(samples: Iterable[tuple[dict, int]]) -> Stream:
    features, labels = zip(*samples, strict=True)
    return np.array([list(x.values()) for x in features], float), [int(y) for y in labels]


def abrupt(*concepts) -> Stream:
    return collect(chain.from_iterable(concept.take(ROWS // len(concepts)) for concept in concepts))


def gradual(before, after) -> Stream:
    return collect(synth.ConceptDriftStream(before, after, ROWS // 2, ROWS // 4, seed=1).take(ROWS))


def sensors(classes: int, features: int, run: int, wander: float, session: float) -> Stream:
    """An activity lasts `run` rows on average, and the noise of each reading resembles the last one's.

    The sensors' zero wanders by `wander` a row, and each run has an offset of its own, of size `session`.
    """
    rng = np.random.default_rng(classes)
    runs = np.cumsum(rng.random(ROWS) < 1 / run)
    labels = np.cumsum(rng.integers(1, classes, runs[-1] + 1))[runs] % classes
    noise = rng.normal(size=(ROWS, features))
    for row in range(1, ROWS):
        noise[row] = 0.9 * noise[row - 1] + 0.44 * noise[row]
    values = rng.normal(size=(classes, features))[labels]
    values += noise * rng.uniform(0.5, 1.5, (classes, features))[labels]
    values += rng.normal(0, session, (runs[-1] + 1, features))[runs]
    values += rng.normal(0, wander, (ROWS, features)).cumsum(axis=0)
    return values, labels.tolist()


STREAMS: dict[str, Callable[[], Stream]] = {
    "SEA, abrupt": lambda: abrupt(*(synth.SEA(variant, noise=0.1, seed=variant) for variant in range(4))),
    "Sine, reversals": lambda: abrupt(*(synth.Sine(function, seed=function) for function in range(4))),
    "Agrawal, gradual": lambda: gradual(synth.Agrawal(2, seed=1), synth.Agrawal(6, seed=2)),
    "LED, gradual": lambda: gradual(*(synth.LEDDrift(n, 0.1, True, n_drift_features=n) for n in (0, 5))),
    "Hyperplane, rotating": lambda: abrupt(synth.Hyperplane(1, n_drift_features=10, mag_change=0.002)),
    "RBF, moving": lambda: abrupt(synth.RandomRBFDrift(1, 1, 4, 10, 15, 0.0005, n_drift_centroids=15)),
    "Waveform, no drift": lambda: abrupt(synth.Waveform(seed=1)),
    "Sensors, runs of 50": partial(sensors, classes=5, features=12, run=50, wander=0.02, session=0.3),
    "Sensors, runs of 300": partial(sensors, classes=6, features=8, run=300, wander=0.0, session=0.5),
    "Sensors, runs of 1,000": partial(sensors, classes=2, features=5, run=1000, wander=0.01, session=0.3),
}
