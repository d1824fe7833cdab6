"""Bytes to batch, batch to predictions and rejects, and back to bytes. No I/O, no clock."""

from stream_gnb.events.batch import Batch, Counts, Outcome, Records, Reject
from stream_gnb.events.decoder import MOST_RECORD_BYTES, Decoder, Events
from stream_gnb.events.encoder import encode_dead_letter, encode_predictions
from stream_gnb.events.join import LabelJoin
from stream_gnb.events.mapping import MISSING_WORDS, EventMapping, LateLabels
from stream_gnb.events.mapping_check import MappingCheck, WrongMapping
from stream_gnb.events.processor import Processor
from stream_gnb.events.values import id_text, label_of, label_text

__all__ = [
    "MISSING_WORDS",
    "MOST_RECORD_BYTES",
    "Batch",
    "Counts",
    "Decoder",
    "EventMapping",
    "Events",
    "LabelJoin",
    "LateLabels",
    "MappingCheck",
    "Outcome",
    "Processor",
    "Records",
    "Reject",
    "WrongMapping",
    "encode_dead_letter",
    "encode_predictions",
    "id_text",
    "label_of",
    "label_text",
]
