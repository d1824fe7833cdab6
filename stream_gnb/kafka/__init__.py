"""Exactly-once learning on a Kafka consumer group. Start reading at `session.py`."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from stream_gnb.formats.registry_settings import RegistrySettings as RegistrySettings
    from stream_gnb.kafka.errors import BrokerUnavailable as BrokerUnavailable
    from stream_gnb.kafka.errors import Refusal as Refusal
    from stream_gnb.kafka.export import export_model as export_model
    from stream_gnb.kafka.settings import KafkaSettings as KafkaSettings
    from stream_gnb.kafka.transfer import publish as publish
    from stream_gnb.kafka.transfer import read_topic as read_topic
    from stream_gnb.kafka.worker import Worker as Worker
    from stream_gnb.local.broker import LocalBroker as LocalBroker
    from stream_gnb.model import Threshold as Threshold
    from stream_gnb.plan import EventMapping as EventMapping
    from stream_gnb.service.endpoint import metrics_endpoint as metrics_endpoint
    from stream_gnb.service.metrics import Monitor as Monitor
    from stream_gnb.service.settings import MonitoringSettings as MonitoringSettings
    from stream_gnb.stream import LateLabels as LateLabels

_HOMES = {
    "BrokerUnavailable": "kafka.errors",
    "EventMapping": "plan",
    "KafkaSettings": "kafka.settings",
    "LateLabels": "stream",
    "LocalBroker": "local.broker",
    "Monitor": "service.metrics",
    "MonitoringSettings": "service.settings",
    "Refusal": "kafka.errors",
    "RegistrySettings": "formats.registry_settings",
    "Threshold": "model",
    "Worker": "kafka.worker",
    "export_model": "kafka.export",
    "metrics_endpoint": "service.endpoint",
    "publish": "kafka.transfer",
    "read_topic": "kafka.transfer",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> object:
    # Lazy, so that reading the settings does not import numba.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"stream_gnb.{_HOMES[name]}"), name)
