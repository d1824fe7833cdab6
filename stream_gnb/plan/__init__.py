"""What each field is, how that is guessed, and how a value reads. Once, for every source."""

from stream_gnb.plan.batch import Batch
from stream_gnb.plan.mapping import MISSING_WORDS, EventMapping
from stream_gnb.plan.values import id_text, label_of, label_text

__all__ = ["MISSING_WORDS", "Batch", "EventMapping", "id_text", "label_of", "label_text"]
