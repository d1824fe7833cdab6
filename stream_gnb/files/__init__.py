"""One reader for CSV, TSV, JSON Lines, Parquet, gzip and pipes. Start reading at `reader.py`."""

from stream_gnb.files.lookalikes import Lookalikes
from stream_gnb.files.options import ReadOptions, UnreadableFile
from stream_gnb.files.plan import Plan
from stream_gnb.files.predicting import predict_batch
from stream_gnb.files.reader import Reader, read_file
from stream_gnb.files.roles import Role
from stream_gnb.files.to_events import encode_events, event_mapping, serve_settings
from stream_gnb.files.writer import prediction_lines

__all__ = [
    "Lookalikes",
    "Plan",
    "ReadOptions",
    "Reader",
    "Role",
    "UnreadableFile",
    "encode_events",
    "event_mapping",
    "predict_batch",
    "prediction_lines",
    "read_file",
    "serve_settings",
]
