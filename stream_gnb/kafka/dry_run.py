"""What a worker would make of its input, found without joining the group or writing anything."""

from typing import NamedTuple

from stream_gnb.formats.records import Reject
from stream_gnb.kafka.clients import Clients
from stream_gnb.kafka.clients.port import Partition
from stream_gnb.kafka.decoder import Decoder
from stream_gnb.kafka.errors import Refusal
from stream_gnb.kafka.sampler import Sampler, records_of
from stream_gnb.kafka.state.group_state import GroupState, NoState, read_state
from stream_gnb.kafka.topics import existing_topic, start_offsets
from stream_gnb.kafka.waiting import Waiter
from stream_gnb.kafka.worker_settings import WorkerSettings, base_under
from stream_gnb.plan import BatchReader, Plan
from stream_gnb.stream import Replay, encode_predictions


class DryRun(NamedTuple):
    plan: Plan
    predictions: list[bytes]
    learned: int
    rejects: list[Reject]


def dry_run(settings: WorkerSettings) -> DryRun:
    """One sample of the input topic. A group that has begun gives its plan, model and offsets."""
    kafka, mapping = settings.kafka, settings.mapping
    waiter, state = Waiter(kafka), _state(settings)
    decoder = Decoder(settings, waiter)
    with Clients(kafka) as clients:
        topic = existing_topic(clients.admin, kafka.input_topic, waiter)
        partitions = [Partition(kafka.input_topic, number) for number in range(topic.partitions)]
        starts = start_offsets(clients.admin, kafka, partitions, waiter)
        if state:
            starts |= {
                p: state.snapshots[p.number].progress.events.next
                for p in partitions
                if p.number in state.snapshots
            }
        sampler = Sampler(clients, decoder, waiter, starts)
        manifest = None
        if state and state.has_accepted:
            model, manifest = state.model(), state.manifest
            plan = settings.plan_under(manifest, model)
        elif guessed := sampler.guess(mapping, base := settings.base(state.manifest if state else None)):
            model, plan = base_under(guessed, base), guessed
        else:
            raise Refusal(f'"{kafka.input_topic}" has no event yet to guess a plan from. Send some first.')
        sample = next(sampler.samples(), [])

    batches = BatchReader(plan, mapping.keep, mapping.keep_header)
    replay = Replay(settings.processor(model, plan), settings.late_labels, is_piped=True)
    predictions, learned, rejects = [], 0, []
    for part in sample:
        for outcome in replay.process(decoder.read(records_of([part]), manifest, batches.read)):
            predictions += encode_predictions(outcome, *part.partition, kafka.group_id)
            learned += outcome.counts.learned
            rejects += outcome.rejects
    return DryRun(plan, predictions, learned, rejects)


def _state(settings: WorkerSettings) -> GroupState | None:
    try:
        state = read_state(settings.kafka)
    except NoState:
        return None
    settings.check_group(state.manifest)
    if state.has_accepted and (objection := settings.objection(state.manifest)):
        raise Refusal(objection)
    return state
