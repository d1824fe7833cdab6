"""The estimator: its state, kernels and file format. It reads no clock."""

from stream_gnb.model.classifier import StreamingGNB
from stream_gnb.model.layout import Bools, Floats, Ints
from stream_gnb.model.limits import MOST_FEATURES
from stream_gnb.model.names import LONGEST_NAME, Feature, Label
from stream_gnb.model.rows import Coded, Explanation, Predictions, Reasons, Rows, Threshold
from stream_gnb.model.settings import ModelSettings

__all__ = [
    "LONGEST_NAME",
    "MOST_FEATURES",
    "Bools",
    "Coded",
    "Explanation",
    "Feature",
    "Floats",
    "Ints",
    "Label",
    "ModelSettings",
    "Predictions",
    "Reasons",
    "Rows",
    "StreamingGNB",
    "Threshold",
]
