"""The model's paths that are easy to leave slow, each beside full rows of numbers, or beside River."""

import random
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from river import naive_bayes

from benchmarks.in_process import predict_and_learn
from benchmarks.results import Result
from benchmarks.shapes import Stream, generated, seconds_per_row
from stream_gnb import StreamingGNB

SHAPES = [(4, 2), (20, 5), (100, 10), (21, 40)]
Run = tuple[Any, int]


def measure(quick: bool) -> Iterator[Result]:
    ratios: dict[str, dict[str, float]] = {}
    for features, classes in SHAPES[1:2] if quick else SHAPES:
        stream = generated(features, classes, 3_000_000 // (features * classes + 100))
        for interface, runs in (("dicts", _on_dicts(stream.head(4_000))), ("batches", _on_batches(stream))):
            usual, *others = seconds_per_row(*runs.values())
            for name, seconds in zip(list(runs)[1:], others, strict=True):
                ratios.setdefault(f"{name}, {interface}", {})[stream.name] = usual / seconds
    for name, by_shape in ratios.items():
        yield Result(name, "full rows of numbers", by_shape, 1 / 4 if name.startswith("adaptive") else 1 / 3)
    yield _while_names_arrive()


def _while_names_arrive() -> Result:
    """New models each round. River's cannot take a category, so it gets only the numbers."""
    pairs, rng = generated(6, 2, 60_000).pairs(), np.random.default_rng(0)
    shops = rng.zipf(1.1, len(pairs)) % 50_000  # Past the limit on a category's values.
    words = (rng.zipf(1.2, (6_000, 8)) % 15_000).tolist()
    work = {
        "a long-tailed category": (
            [(x | {"shop": f"s{n}"}, y) for (x, y), n in zip(pairs, shops, strict=True)],
            pairs[:3_000],
            ["shop"],
        ),
        "words": (
            bags := [({f"w{n}": 1 for n in bag}, y) for bag, (_, y) in zip(words, pairs, strict=False)],
            bags,
            None,
        ),
    }
    ratios = {}
    for name, (rows, river_rows, categorical) in work.items():
        ours, theirs = seconds_per_row(
            (lambda: predict_and_learn(StreamingGNB(categorical=categorical), rows), len(rows)),  # noqa: B023
            (lambda: predict_and_learn(naive_bayes.GaussianNB(), river_rows), len(river_rows)),  # noqa: B023
        )
        ratios[name] = theirs / ours
    return Result("default, dicts whose names keep arriving", "River's GaussianNB", ratios, 8)


def _on_dicts(stream: Stream) -> dict[str, Run]:
    pairs, rng = stream.pairs(), random.Random(0)
    names = list(pairs[0][0])
    words = names[: len(names) // 4]
    vocabulary = [f"w{j}" for j in range(5_000)]

    def run(change: Any = dict, **settings: Any) -> Run:
        model, rows = StreamingGNB(**settings), [(change(x), y) for x, y in pairs]
        return lambda: predict_and_learn(model, rows), len(rows)

    def weighted(model: StreamingGNB = StreamingGNB()) -> None:  # noqa: B008
        for x, y in pairs:
            model.predict_proba_one(x)
            model.learn_one(x, y, 2.5)

    return {
        "usual": run(),
        "a tenth None": run(lambda x: {name: None if rng.random() < 0.1 else v for name, v in x.items()}),
        "a tenth absent": run(lambda x: {name: v for name, v in x.items() if rng.random() >= 0.1}),
        "keys in changing order": run(lambda x: dict(rng.sample(list(x.items()), len(x)))),
        "few of 5,000 features": run(
            lambda x: dict(zip(rng.sample(vocabulary, len(x)), x.values(), strict=True))
        ),
        "a quarter categories": run(
            lambda x: x | {name: f"v{round(x[name])}" for name in words}, categorical=words
        ),
        "weights": (weighted, len(pairs)),
        "half-life": run(half_life=1_000),
        "adaptive": run(adaptive=True),
    }


def _on_batches(stream: Stream) -> dict[str, Run]:
    X, y, rng = stream.X, stream.y, np.random.default_rng(0)
    words = list(range(X.shape[1] // 4))
    frame = pd.DataFrame(X)
    frame[words] = frame[words].round().astype(int)

    def run(X: Any = X, w: Any = None, **settings: Any) -> Run:
        return lambda: StreamingGNB(**settings).predict_then_learn_many(X, y, w), len(y)

    return {
        "usual": run(),
        "a tenth NaN": run(np.where(rng.random(X.shape) < 0.1, np.nan, X)),
        "a quarter categories": run(frame, categorical=words),
        "weights": run(w=rng.uniform(0.5, 2, len(y))),
        "half-life": run(half_life=1_000),
        "adaptive": run(adaptive=True),
    }
