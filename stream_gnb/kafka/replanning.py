"""A group's plan after a reset: by the settings, else as it was, else guessed from the latest events."""

from msgspec.structs import asdict, replace

from stream_gnb.errors import quoted
from stream_gnb.kafka.clients import Clients
from stream_gnb.kafka.decoder import Decoder
from stream_gnb.kafka.errors import Refusal
from stream_gnb.kafka.sampler import Sampler
from stream_gnb.kafka.state import GroupState
from stream_gnb.kafka.topics import find_topic, partitions_of
from stream_gnb.kafka.waiting import Waiter
from stream_gnb.kafka.worker_settings import WorkerSettings
from stream_gnb.model import StreamingGNB
from stream_gnb.plan import FEATURE_ROLES, EventMapping, Plan, Role


def new_plan(
    settings: WorkerSettings, state: GroupState, base: StreamingGNB, clients: Clients, waiter: Waiter
) -> Plan | None:
    old, mapping = state.manifest.plan, settings.mapping
    topic = _input_topic(settings, state, clients, waiter)
    ends = waiter.offsets(clients.admin, partitions_of(clients.admin, topic, waiter), "stable")
    mapping = _completed(mapping, old) if old else mapping
    guessed = Sampler(clients, Decoder(settings, waiter), waiter, ends).guess(mapping, base)
    if guessed is None:  # The topic is empty.
        return old and (Plan.of(base) if base.classes else old).under(mapping, base.categorical)
    return _with_old_roles(guessed, old, mapping, base) if old else guessed


def _input_topic(settings: WorkerSettings, state: GroupState, clients: Clients, waiter: Waiter) -> str:
    if name := state.manifest.input_topic:
        return name
    name = settings.kafka.input_topic
    topic = find_topic(clients.admin, name, waiter)
    if topic is None or any(s.progress.events.topic_id != topic.id for s in state.snapshots.values()):
        raise Refusal(f"This group does not read {quoted(name)}. Name its topic in `input_topic`.")
    return name


def _completed(mapping: EventMapping, old: Plan) -> EventMapping:
    """Where the settings are silent about a record's layout, the old plan speaks."""
    parts = {role.value: old.column(role) for role in (Role.ID, Role.LABEL, Role.LABEL_ID, Role.WEIGHT)}
    layout = {name: getattr(old, name) for name in ("features", "include", "id_from_key", "missing")}
    given, defaults = asdict(mapping), asdict(EventMapping())
    return replace(mapping, **{k: v for k, v in (parts | layout).items() if v and given[k] == defaults[k]})


def _with_old_roles(guessed: Plan, old: Plan, mapping: EventMapping, base: StreamingGNB) -> Plan:
    """What was ignored stays so, and a feature stays of its kind, unless the settings or the model differ."""
    root = f"{mapping.features or 'features'}."
    named = (*mapping.numeric, *mapping.include, *base.categorical, *base.features)
    decided = {str(name).removeprefix(root) for name in named}
    decided |= set(guessed.having(Role.IGNORED, Role.ID, Role.LABEL, Role.LABEL_ID, Role.WEIGHT))
    features = [] if base.classes else [name for name in old.having(*FEATURE_ROLES) if name in guessed.roles]
    kept = {name: old.roles[name] for name in (*old.having(Role.IGNORED), *features) if name not in decided}
    return replace(guessed, roles=guessed.roles | kept)
