"""The estimator: its state, kernels and file format. It reads no clock."""

from stream_gnb.model.classifier import StreamingGNB
from stream_gnb.model.names import Feature, Label
from stream_gnb.model.rows import Coded, Explanation, Predictions, Rows
from stream_gnb.model.settings import ModelSettings

__all__ = ["Coded", "Explanation", "Feature", "Label", "ModelSettings", "Predictions", "Rows", "StreamingGNB"]
