"""From a batch to its predictions: the label join, the model and the scorecard. No I/O, no real time."""

from stream_gnb.stream.encoder import dead_letter_key, encode_dead_letter, encode_predictions
from stream_gnb.stream.join import JoinState, LabelJoin
from stream_gnb.stream.late_labels import LateLabels
from stream_gnb.stream.mapping_check import MappingCheck, WrongMapping
from stream_gnb.stream.outcome import Counts, Outcome
from stream_gnb.stream.processor import Processor
from stream_gnb.stream.replay import Replay

__all__ = [
    "Counts",
    "JoinState",
    "LabelJoin",
    "LateLabels",
    "MappingCheck",
    "Outcome",
    "Processor",
    "Replay",
    "WrongMapping",
    "dead_letter_key",
    "encode_dead_letter",
    "encode_predictions",
]
