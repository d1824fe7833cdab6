"""Exactly-once learning on a Kafka consumer group. Start reading at `session.py`."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from stream_gnb.kafka.broker import LocalBroker as LocalBroker
    from stream_gnb.kafka.endpoint import metrics_endpoint as metrics_endpoint
    from stream_gnb.kafka.errors import BrokerUnavailable as BrokerUnavailable
    from stream_gnb.kafka.errors import Refusal as Refusal
    from stream_gnb.kafka.export import export_model as export_model
    from stream_gnb.kafka.metrics import Monitor as Monitor
    from stream_gnb.kafka.settings import KafkaSettings as KafkaSettings
    from stream_gnb.kafka.settings import MonitoringSettings as MonitoringSettings
    from stream_gnb.kafka.transfer import publish as publish
    from stream_gnb.kafka.transfer import read_topic as read_topic
    from stream_gnb.kafka.worker import Worker as Worker

_HOMES = {
    "BrokerUnavailable": "errors",
    "KafkaSettings": "settings",
    "LocalBroker": "broker",
    "Monitor": "metrics",
    "MonitoringSettings": "settings",
    "Refusal": "errors",
    "Worker": "worker",
    "export_model": "export",
    "metrics_endpoint": "endpoint",
    "publish": "transfer",
    "read_topic": "transfer",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> object:
    # Lazy, so that reading the settings does not import numba.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
