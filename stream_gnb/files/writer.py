"""Write predictions as JSON Lines: the bytes of `stream.encode_predictions`, a column at a time."""

import io
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
import numpy as np
import polars as pl

from stream_gnb.model import Reasons
from stream_gnb.plan import label_text
from stream_gnb.stream import Outcome, encode_predictions

_FEW_ROWS = 4_000  # Below this, setting up the columns costs more than it saves.
_SPELT_ALIKE = 1e15  # polars spells a larger number in its own way, and an infinite one not as JSON.


def prediction_lines(outcome: Outcome) -> bytes:
    predictions, reasons = outcome.predictions, outcome.predictions.reasons
    segments = list(predictions.segments())
    is_few = len(predictions) < _FEW_ROWS * max(len(segments), 1)
    if is_few or (reasons and not (abs(reasons.shares) < _SPELT_ALIKE).all()):
        return b"\n".join([*encode_predictions(outcome), b""])

    ids = None if outcome.ids is None else _as_json(outcome.ids)
    kept = {_json(path): _as_json(column) for path, column in outcome.kept.items()}
    winners = pl.Series([*map(_json, predictions.classes), "null"]).gather(predictions.best)
    lines = io.BytesIO()
    for start, stop, known in segments:
        parts: list[Any] = ['{"id":', "null" if ids is None else ids[start:stop]]
        parts += [',"prediction":', winners[start:stop], ',"probabilities":{']
        for index in known:
            comma, key = "," * (index != known[0]), _json(label_text(predictions.classes[index]))
            parts += [f"{comma}{key}:", pl.Series(predictions.probabilities[start:stop, index])]
        parts += ['},"source":{"line":', pl.Series(outcome.positions[start:stop]), "}"]
        for place, (key, column) in enumerate(kept.items()):
            parts += [f",{key}:" if place else f',"kept":{{{key}:', column[start:stop]]
        parts += ["}"] if kept else []
        if reasons:
            parts += [',"reasons":{', *_ranks(reasons.take(np.arange(start, stop))), "}"]
        parts.append("}")
        # Joining the text is over twice as fast as polars' own JSON writer.
        text = pl.select(pl.format("{}" * len(parts), *map(pl.lit, parts)))
        text.write_csv(lines, include_header=False, quote_style="never")
    return lines.getvalue()


def _ranks(reasons: Reasons) -> Iterator[pl.Series]:
    """The names, and then the shares, of each rank. Both are empty text where a row has no more reasons."""
    names = _as_json(list(map(str, reasons.names))) + ":"
    for rank, (places, shares) in enumerate(zip(reasons.places.T, reasons.shares.T, strict=True)):
        yield ("," + names if rank else names).extend_constant("", 1).gather(places)
        yield pl.Series(np.where(places < 0, np.nan, shares), nan_to_null=True).cast(pl.String).fill_null("")


def _as_json(column: Sequence[Any]) -> pl.Series:
    if isinstance(column, pl.Series):
        if column.dtype.is_integer():
            return column.cast(pl.String).fill_null("null")
        if column.dtype == pl.String and not column.str.contains(r'[\x00-\x1f"\\]').any():
            return ('"' + column + '"').fill_null("null")
    return pl.read_lines(b"\n" + msgspec.json.Encoder().encode_lines(column)).to_series()[1:]


def _json(value: Any) -> str:
    return msgspec.json.encode(value).decode()
