"""python -m benchmarks.soak debezium"""

import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np

from benchmarks.debezium.servers import connect, free_port, postgres
from stream_gnb.kafka import export_model
from stream_gnb.local.broker import LocalBroker
from stream_gnb.local.registry import LocalRegistry
from tests.kafka.group import Group, eventually
from tests.processes import STREAM_GNB, Command

WAIT_SECONDS = 30
ROUNDS = 10
ROWS_PER_ROUND = 500
FEATURES = ("amount", "rate", "age_days")
TABLE = """
CREATE TYPE channel AS ENUM ('web', 'shop');
CREATE TABLE payments (
    payment_id bigint PRIMARY KEY, amount numeric(10, 2), rate numeric, age_days integer, channel channel,
    created_at timestamp DEFAULT now(), note text, is_fraud boolean NOT NULL DEFAULT false
);"""


def connectors(registry_url: str) -> dict[str, dict[str, str]]:
    """JSON with schemas, JSON without, Avro in Confluent's framing, and flattened rows."""
    avro = {
        "": "io.apicurio.registry.utils.converter.AvroConverter",
        ".apicurio.registry.url": registry_url.replace("ccompat/v6", "registry/v2"),
        ".apicurio.registry.auto-register": "true",
        ".apicurio.registry.headers.enabled": "false",
        ".apicurio.registry.as-confluent": "true",
        ".apicurio.registry.use-id": "contentId",
    }
    bare = {"": "org.apache.kafka.connect.json.JsonConverter", ".schemas.enable": "false"}

    flatten = {
        "transforms": "flatten",
        "transforms.flatten.type": "io.debezium.transforms.ExtractNewRecordState",
        "transforms.flatten.add.fields": "op,table,lsn,source.ts_ms",
        "transforms.flatten.delete.tombstone.handling.mode": "rewrite-with-tombstone",
    }

    def converters(settings: dict[str, str]) -> dict[str, str]:
        return {
            f"{part}.converter{name}": value for part in ("key", "value") for name, value in settings.items()
        }

    return {
        "schemas": {},
        "bare": converters(bare) | {"decimal.handling.mode": "double"},
        "avro": converters(avro),
        "flattened": flatten,  # Not in Avro: this registry fails when two connectors register at once.
    }


class Payments:
    """The table, and what should be learned: each row as it was inserted, with its final label."""

    def __init__(self, sql: Callable[[str], str]) -> None:
        self._sql, self._random = sql, np.random.default_rng(0)
        self.rows, self.is_fraud = np.empty((0, len(FEATURES))), np.empty(0, bool)
        sql(TABLE)

    def insert(self, count: int) -> np.ndarray:
        is_fraud = self._random.random(count) < 0.1
        rows = self._random.normal([300, 1, 400], [100, 0.2, 50], (count, 3)) + np.outer(
            is_fraud, [200, 0.3, -80]
        )
        rows = np.column_stack([rows[:, 0].round(2), rows[:, 1].round(5), rows[:, 2].round()])
        ids = np.arange(count) + len(self.rows)
        self.rows, self.is_fraud = np.vstack([self.rows, rows]), np.append(self.is_fraud, is_fraud)
        channels = self._random.choice(["web", "shop"], count)
        values = (
            f"({id}, {a}, {r}, {d}, '{c}')" for id, (a, r, d), c in zip(ids, rows, channels, strict=True)
        )
        self._sql(
            f"INSERT INTO payments (payment_id, amount, rate, age_days, channel) VALUES {', '.join(values)};"
        )
        return ids

    def label(self, ids: np.ndarray) -> None:
        self._change("UPDATE payments SET is_fraud = true, amount = 0", ids[self.is_fraud[ids]])

    def churn(self, ids: np.ndarray) -> None:
        """Updates before and after the label, and deletes."""
        self._change("UPDATE payments SET note = 'seen', age_days = 0", ids[::3])
        self.label(ids)
        self._change("UPDATE payments SET note = 'closed'", ids[::4])
        self._change("DELETE FROM payments", ids[::7])

    def _change(self, statement: str, ids: np.ndarray) -> None:
        self._sql(f"{statement} WHERE payment_id = ANY('{{{','.join(map(str, ids))}}}');")


def check(group: Group, payments: Payments, count: int) -> None:
    """The first `count` rows must be learned. Those after them only carried the clock forward."""
    ids = sorted(prediction["id"] for prediction in group.predictions())
    assert ids == list(range(len(payments.rows))), "each row must have one prediction"
    assert group.dead_letters() == []
    model, rows, is_fraud = export_model(group.settings), payments.rows[:count], payments.is_fraud[:count]
    assert model.class_counts == {False: (~is_fraud).sum(), True: is_fraud.sum()}, model.class_counts
    assert set(model.features) == {*FEATURES, "channel"}, model.features
    for label in (False, True):
        own = rows[is_fraud == label]
        np.testing.assert_allclose([model.mean(label, name) for name in FEATURES], own.mean(0), rtol=1e-9)
        np.testing.assert_allclose(
            [model.variance(label, name) for name in FEATURES], own.var(0, ddof=1), rtol=1e-9
        )


def debezium(*_: object) -> None:
    """Debezium follows a table's snapshot, inserts, updates and deletes, while workers are killed."""
    with ExitStack() as running:
        folder, port = Path(running.enter_context(tempfile.TemporaryDirectory())), free_port()
        sql = running.enter_context(postgres(port))
        servers = running.enter_context(LocalBroker()).bootstrap_servers
        registry_url = running.enter_context(LocalRegistry()).url
        groups = {
            name: running.enter_context(
                closing(Group(servers, folder, input_topic=f"{name}.public.payments"))
            )
            for name in connectors(registry_url)
        }

        def serve(group: Group, *more: str) -> Command:
            settings = group.settings
            options = f"""--bootstrap-servers {servers} --schema-registry-url {registry_url}
                --group-id {settings.group_id} --input-topic {settings.input_topic}
                --output-topic {settings.output_topic}
                --label is_fraud --label-default false --label-wait-seconds {WAIT_SECONDS}"""
            log_file = folder / f"{settings.group_id}-{time.monotonic_ns()}.log"
            return Command([*STREAM_GNB, "serve", *options.split(), *more], log_file)

        def wait_for_changes(count: int) -> None:
            for group in groups.values():
                topic = group.settings.input_topic
                eventually(lambda: sum(group.ends(topic)) >= count, topic, 180)  # noqa: B023

        payments = Payments(sql)
        payments.label(payments.insert(1000))
        payments.rows[payments.is_fraud, 0] = 0  # The snapshot finds these rows already changed.
        running.enter_context(connect(servers, port, connectors(registry_url), folder))
        wait_for_changes(1000)
        with ExitStack() as killed:
            for group in groups.values():
                killed.enter_context(serve(group))
            for group in groups.values():
                group.wait_for_predictions(1000)
            for _round in range(ROUNDS):
                payments.churn(payments.insert(ROWS_PER_ROUND))
                time.sleep(0.5)
        count = len(payments.rows)
        time.sleep(WAIT_SECONDS + 10)
        sent = max(sum(group.ends(group.settings.input_topic)) for group in groups.values())
        payments.insert(100)
        wait_for_changes(sent + 100)
        for name, group in groups.items():
            with serve(group, "--idle-timeout", "1") as worker:
                assert worker.wait(180) == 0
            check(group, payments, count)
            print(f"debezium, {name}: {sent:,} records of {count:,} rows; the model equals the final fit")
