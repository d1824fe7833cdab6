"""A group's whole model, from its state topic alone."""

from stream_gnb.kafka.clients import Clients
from stream_gnb.kafka.errors import Refusal
from stream_gnb.kafka.settings import KafkaSettings
from stream_gnb.kafka.state import MANIFEST, corrupt
from stream_gnb.kafka.store import Store
from stream_gnb.kafka.topics import find_topic
from stream_gnb.kafka.view import View
from stream_gnb.kafka.waiting import Waiter
from stream_gnb.model import StreamingGNB


def export_model(settings: KafkaSettings) -> StreamingGNB:
    """The model with all that a running or stopped group had committed when this was called."""
    name = settings.state_topic_name
    waiter = Waiter(settings)
    no_state = Refusal(
        f'There is no model in "{name}". Check group_id and state_topic, and that a worker has run.'
    )
    with Clients(settings) as clients:
        topic = find_topic(clients.admin, name, waiter)
        if topic is None:
            raise no_state
        store = Store(clients, name, topic.partitions, waiter)
        store.load_all_snapshots()
    manifest = store.manifest()
    if manifest is None:
        raise corrupt(MANIFEST, "is missing") if store.snapshots() else no_state
    view = View(manifest)
    view.update(store.snapshots())
    return view.merged()
