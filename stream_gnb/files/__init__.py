"""Opening files and pipes, cutting them into batches, and writing predictions. Start at `reader.py`."""

from stream_gnb.files.options import ReadOptions
from stream_gnb.files.reader import Reader, read_file
from stream_gnb.files.writer import prediction_lines

__all__ = ["ReadOptions", "Reader", "prediction_lines", "read_file"]
