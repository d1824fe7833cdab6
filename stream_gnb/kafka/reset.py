"""Give a stopped group another model and plan. Its offsets and its waiting events stay.

1. Join the group, alone. No worker can get a partition until this member leaves.
2. Read the state, and work out the new model and plan. Any refusal comes here, before anything is written.
3. Save the model that is about to go.
4. Write the new manifest in one transaction.
"""

from pathlib import Path
from typing import NamedTuple

from stream_gnb.errors import quoted
from stream_gnb.kafka.clients import Clients
from stream_gnb.kafka.errors import Refusal
from stream_gnb.kafka.replanning import new_plan
from stream_gnb.kafka.settings import KafkaSettings
from stream_gnb.kafka.state import read_state
from stream_gnb.kafka.state.encoding import decode_model
from stream_gnb.kafka.state.entries import MANIFEST, Manifest
from stream_gnb.kafka.waiting import Waiter
from stream_gnb.kafka.worker_settings import WorkerSettings, base_under
from stream_gnb.model import StreamingGNB
from stream_gnb.plan import Plan


class Reset(NamedTuple):
    model: StreamingGNB
    plan: Plan | None


def reset(settings: WorkerSettings, save_to: Path, *, has_field_settings: bool) -> Reset:
    """The new model is the warm start of `settings`, or else an empty one.

    A group with no plan has its label's path only in its workers' settings, so it gets a plan only if some
    of those were given. They may equal the defaults, which is why the caller must say.
    """
    kafka, waiter = settings.kafka, Waiter(settings.kafka)
    settings.check_group(read_state(kafka).manifest)  # So that a wrong name joins nobody's group.
    with Clients(kafka) as clients:
        _join_alone(clients, kafka, waiter)
        producer = clients.producer(transactional=True)

        state = read_state(kafka)
        base = settings.warm_start or _empty_model(settings, state.manifest)
        can_plan = state.manifest.plan or has_field_settings
        plan = new_plan(settings, state, base, clients, waiter) if can_plan else None
        if plan:
            base = base_under(plan, base)

        state.model().save(save_to)

        producer.begin()
        producer.deliver([state.reset_records(base, plan)])
        producer.commit()
    return Reset(base, plan)


def _join_alone(clients: Clients, kafka: KafkaSettings, waiter: Waiter) -> None:
    def refuse_others(own_members: int) -> None:
        if waiter.retry("the group's members", lambda: clients.admin.members(kafka.group_id)) > own_members:
            raise Refusal(
                f"The group {quoted(kafka.group_id)} is running. Stop its workers first. One that was killed "
                "counts until its `session_timeout_ms` has passed."
            )

    refuse_others(own_members=0)
    consumer = clients.consumer(in_group=True)
    consumer.subscribe([kafka.state_topic_name])  # Any topic would do. Nothing is read or committed.
    attempts = waiter.attempts("a place in the group")
    while consumer.assignment is None:
        next(attempts)
        consumer.poll(1, 0.2)
    refuse_others(own_members=1)


def _empty_model(settings: WorkerSettings, manifest: Manifest) -> StreamingGNB:
    """With the group's settings, but for those that are given."""
    old = decode_model(MANIFEST, manifest.base)
    arguments = old.settings.arguments()
    is_older_than_calibration = not (manifest.plan or manifest.awaits_plan or manifest.resets)
    if is_older_than_calibration or old.calibrated == StreamingGNB(smoothing=old.smoothing).calibrated:
        del arguments["calibrated"]  # Nobody chose it, so the default applies.
    if manifest.plan:
        del arguments["categorical"]  # The new plan says which they are.
    return StreamingGNB(**arguments | dict(settings.model))
