"""Write predictions as JSON Lines: the bytes of `events.encode_predictions`, a column at a time."""

import io
from collections.abc import Sequence
from typing import Any

import msgspec
import polars as pl

from stream_gnb.events import Outcome, encode_predictions, label_text

_FEW_ROWS = 200  # Below this, setting up the columns costs more than it saves.


def prediction_lines(outcome: Outcome) -> bytes:
    predictions = outcome.predictions
    segments = list(predictions.segments())
    if (
        outcome.predictions.reasons is not None
        or len(predictions) < _FEW_ROWS * len(segments)
        or not segments
    ):
        return b"\n".join([*encode_predictions(outcome), b""])

    ids = _ids_as_json(outcome.ids)
    winners = pl.Series([*map(_json, predictions.classes), "null"]).gather(predictions.best)
    lines = io.BytesIO()
    for start, stop, known in segments:
        parts: list[Any] = ['{"id":', "null" if ids is None else ids[start:stop]]
        parts += [',"prediction":', winners[start:stop], ',"probabilities":{']
        for index in known:
            comma, key = "," * (index != known[0]), _json(label_text(predictions.classes[index]))
            parts += [f"{comma}{key}:", pl.Series(predictions.probabilities[start:stop, index])]
        parts += ['},"source":{"line":', pl.Series(outcome.positions[start:stop]), "}}"]
        # Joining the text is over twice as fast as polars' own JSON writer.
        text = pl.select(pl.format("{}" * len(parts), *map(pl.lit, parts)))
        text.write_csv(lines, include_header=False, quote_style="never")
    return lines.getvalue()


def _ids_as_json(ids: Sequence[Any] | None) -> pl.Series | None:
    if ids is None:
        return None
    if isinstance(ids, pl.Series):
        if ids.dtype.is_integer():
            return ids.cast(pl.String).fill_null("null")
        if not ids.str.contains(r'[\x00-\x1f"\\]').any():
            return ('"' + ids + '"').fill_null("null")
    return pl.read_lines(b"\n" + msgspec.json.Encoder().encode_lines(ids)).to_series()[1:]


def _json(value: Any) -> str:
    return msgspec.json.encode(value).decode()
