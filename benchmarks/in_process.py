"""The Python interfaces, beside River's GaussianNB, tree and forest, and scikit-learn's GaussianNB."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import polars as pl
from river import evaluate, forest, metrics, naive_bayes, tree
from sklearn.naive_bayes import GaussianNB

from benchmarks.results import Result
from benchmarks.shapes import Stream, seconds_per_row, streams
from stream_gnb import StreamingGNB
from stream_gnb.adapters.river import RiverGNB

BATCH_ROWS = 50_000
NB, TREE, FOREST, SKLEARN = (
    "River's GaussianNB",
    "River's tree",
    "River's forest",
    "scikit-learn's GaussianNB",
)
MODELS = {"default": {}, "plain": {"calibrated": False}}
TARGETS = {
    ("default, dicts", NB): 15,
    ("default, dicts", FOREST): 10,
    ("default, predict_then_learn_many", NB): 80,
    **{(f"default, predict_many, {kind}", SKLEARN): 2 for kind in ("array", "pandas", "polars")},
}

Timed = tuple[str, str, float, float]  # Our work, the peer, and the seconds a row of each.


def measure(quick: bool, data: Path | None = None) -> Iterator[Result]:
    times: dict[tuple[str, str], dict[str, tuple[float, float]]] = defaultdict(dict)
    for stream in streams(quick, data):
        for name, peer, ours, theirs in [*_row_by_row(stream), *_batches(stream)]:
            times[name, peer][stream.name] = ours, theirs
    for row, by_shape in times.items():
        ratios = {shape: theirs / ours for shape, (ours, theirs) in by_shape.items()}
        note = ", ".join(
            f"{shape} {ours * 1e6:.3g}/{theirs * 1e6:.3g}" for shape, (ours, theirs) in by_shape.items()
        )
        yield Result(*row, ratios, TARGETS.get(row), f"us a row, ours/theirs: {note}")


def predict_and_learn(model: Any, pairs: list) -> None:
    for x, y in pairs:
        model.predict_proba_one(x)
        model.learn_one(x, y)


def _progressive(model: Any, pairs: list) -> None:
    evaluate.progressive_val_score(pairs, model, metrics.Accuracy())


def _row_by_row(stream: Stream) -> Iterator[Timed]:
    """Every model has met all classes before it is timed. River's are slow, so they get fewer rows."""
    pairs = stream.spread(max(1_000, 50_000 // stream.X.shape[1])).pairs()
    sample = pairs[:: len(pairs) // max(12, 50_000 // (stream.cells + 150))]
    batch = stream.spread(min(BATCH_ROWS, 5_000_000 // stream.cells))

    def timed(loop: Callable[[Any, list], None], model: Any, rows: list) -> tuple[Callable[[], None], int]:
        for x, y in pairs[:: len(pairs) // 1_000]:
            model.learn_one(x, y)
        return partial(loop, model, rows), len(rows)

    runs = {
        NB: timed(predict_and_learn, naive_bayes.GaussianNB(), sample),
        TREE: timed(predict_and_learn, tree.HoeffdingTreeClassifier(), pairs),
        FOREST: timed(predict_and_learn, forest.ARFClassifier(seed=1), pairs[:: len(pairs) // 500]),
        "River's loop": timed(_progressive, naive_bayes.GaussianNB(), sample),
        "adapter": timed(_progressive, RiverGNB(), pairs),
    }
    for name, settings in MODELS.items():
        runs[name] = timed(predict_and_learn, StreamingGNB(**settings), pairs)
        runs[f"{name} batch"] = (
            partial(StreamingGNB(**settings).predict_then_learn_many, batch.X, batch.y),
            len(batch.y),
        )
    seconds = dict(zip(runs, seconds_per_row(*runs.values()), strict=True))
    for name in MODELS:
        for peer in (NB, TREE, FOREST):
            yield f"{name}, dicts", peer, seconds[name], seconds[peer]
            yield f"{name}, predict_then_learn_many", peer, seconds[f"{name} batch"], seconds[peer]
    yield "default, RiverGNB in progressive_val_score", NB, seconds["adapter"], seconds["River's loop"]


def _batches(stream: Stream) -> Iterator[Timed]:
    batch = stream.head(min(BATCH_ROWS, 5_000_000 // stream.cells))
    names, count = [f"f{j}" for j in range(batch.X.shape[1])], len(batch.y)
    tables = {
        "array": (batch.X, batch.y),
        "pandas": (pd.DataFrame(batch.X, columns=names), pd.Series(batch.y)),
        "polars": (pl.DataFrame(batch.X, schema=names, orient="row"), pl.Series(batch.y)),
    }
    for kind, (X, y) in tables.items():
        peer, ours = GaussianNB(), [StreamingGNB(**settings) for settings in MODELS.values()]
        work = {
            "learn_many": [partial(peer.fit, X, y), *(partial(model.learn_many, X, y) for model in ours)],
            "predict_many": [partial(peer.predict, X), *(partial(model.predict_many, X) for model in ours)],
        }
        for method, runs in work.items():
            theirs, *seconds = seconds_per_row(*((run, count) for run in runs), rounds=2)
            for name, each in zip(MODELS, seconds, strict=True):
                yield f"{name}, {method}, {kind}", SKLEARN, each, theirs
