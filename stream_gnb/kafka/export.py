"""A group's whole model, from its state topic alone."""

from stream_gnb.kafka.settings import KafkaSettings
from stream_gnb.kafka.state import read_state
from stream_gnb.model import StreamingGNB


def export_model(settings: KafkaSettings) -> StreamingGNB:
    """The model with all that a running or stopped group had committed when this was called."""
    return read_state(settings).model()
