"""The Python interfaces, beside River's and scikit-learn's GaussianNB."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pandas as pd
import polars as pl
from river import evaluate, metrics, naive_bayes
from sklearn.naive_bayes import GaussianNB

from benchmarks.results import Result
from benchmarks.shapes import Stream, seconds_per_row, streams
from stream_gnb import StreamingGNB
from stream_gnb.adapters.river import RiverGNB

BATCH_ROWS = 100_000
BATCH_PEER = "the faster of scikit-learn and River"
TARGETS = {
    "predict_proba_one + learn_one": ("River", 40),
    "learn_one": ("River", 2),
    "predict_then_learn_many": ("River's loop", 500),
    "RiverGNB in progressive_val_score": ("River's model", 8),
    **{f"learn_many, {kind}": (BATCH_PEER, 5) for kind in ("array", "pandas", "polars")},
    **{f"predict_many, {kind}": (BATCH_PEER, 10) for kind in ("array", "pandas", "polars")},
}


def measure(quick: bool, data: Path | None = None) -> Iterator[Result]:
    ratios: dict[str, dict[str, float]] = defaultdict(dict)
    times: dict[str, list[str]] = defaultdict(list)
    for stream in streams(quick, data):
        for name, (ours, theirs) in [*_row_by_row(stream), *_batches(stream)]:
            ratios[name][stream.name] = theirs / ours
            times[name].append(f"{stream.name} {ours * 1e6:.3g}/{theirs * 1e6:.3g}")
    for name, by_shape in ratios.items():
        peer, target = TARGETS[name]
        yield Result(name, peer, by_shape, target, f"us a row, ours/theirs: {', '.join(times[name])}")


def predict_and_learn(model: Any, pairs: list) -> None:
    for x, y in pairs:
        model.predict_proba_one(x)
        model.learn_one(x, y)


def learn(model: Any, pairs: list) -> None:
    for x, y in pairs:
        model.learn_one(x, y)


def _label_and_learn(model: Any, pairs: list) -> None:
    for x, y in pairs:
        model.predict_one(x)
        model.learn_one(x, y)


def _progressive(model: Any, pairs: list) -> None:
    evaluate.progressive_val_score(pairs, model, metrics.Accuracy())


def _row_by_row(stream: Stream) -> Iterator[tuple[str, list[float]]]:
    """Every model has met all classes before it is timed. River is slow, so it gets fewer rows."""
    pairs = stream.spread(max(1_000, 100_000 // stream.X.shape[1])).pairs()
    sample = pairs[:: len(pairs) // max(12, 100_000 // (stream.cells + 150))]
    ours, adapter, river = StreamingGNB(), RiverGNB(), naive_bayes.GaussianNB()
    for model in (ours, adapter, river):
        learn(model, pairs)

    def beside_river(loop: Callable[[Any, list], None], model: Any, river_pairs: list) -> list[float]:
        return seconds_per_row(
            (lambda: loop(model, pairs), len(pairs)), (lambda: loop(river, river_pairs), len(river_pairs))
        )

    yield "predict_proba_one + learn_one", beside_river(predict_and_learn, ours, sample)
    yield "learn_one", beside_river(learn, ours, pairs)
    yield "RiverGNB in progressive_val_score", beside_river(_progressive, adapter, sample)
    batch = stream.spread(min(BATCH_ROWS, 50_000_000 // stream.cells))
    yield "predict_then_learn_many", seconds_per_row(
        (lambda: ours.predict_then_learn_many(batch.X, batch.y), len(batch.y)),
        (lambda: _label_and_learn(river, sample), len(sample)),
    )  # fmt: skip


def _batches(stream: Stream) -> Iterator[tuple[str, list[float]]]:
    batch = stream.head(BATCH_ROWS)
    names = [f"f{j}" for j in range(batch.X.shape[1])]
    tables = {
        "array": (batch.X, batch.y),
        "pandas": (pd.DataFrame(batch.X, columns=names), pd.Series(batch.y)),
        "polars": (pl.DataFrame(batch.X, schema=names, orient="row"), pl.Series(batch.y)),
    }
    # On the largest shapes the peers take many seconds to predict, so they get a sample.
    sample = min(BATCH_ROWS, 100_000_000 // stream.cells)
    for kind, (X, y) in tables.items():
        makers = [StreamingGNB, GaussianNB] + [naive_bayes.GaussianNB] * (kind != "array")
        fitted: dict[Any, Any] = {}

        def fit(make: Any, X: Any = X, y: Any = y, fitted: dict = fitted) -> None:
            model = fitted[make] = make()
            (model.fit if make is GaussianNB else model.learn_many)(X, y)

        def predict(make: Any, X: Any = X, fitted: dict = fitted) -> None:
            model = fitted[make]
            (model.predict if make is GaussianNB else model.predict_many)(
                X if make is StreamingGNB else X[:sample]
            )

        ours, *peers = seconds_per_row(
            *[(lambda make=make: fit(make), BATCH_ROWS) for make in makers], rounds=2
        )
        yield f"learn_many, {kind}", [ours, min(peers)]
        rows = [BATCH_ROWS, sample, sample]
        ours, *peers = seconds_per_row(
            *[(lambda make=make: predict(make), n) for make, n in zip(makers, rows, strict=False)], rounds=2
        )
        yield f"predict_many, {kind}", [ours, min(peers)]
