import uuid

import pytest

from stream_gnb.errors import InvalidSetting
from stream_gnb.formats.avro_writer import avro_writer
from stream_gnb.formats.reader import RecordReader
from stream_gnb.formats.registry import Registry, RegistryUnavailable
from stream_gnb.formats.registry_settings import RegistrySettings
from tests.formats.registries import MANY, records, rows


@pytest.mark.parametrize("size", [1, MANY])
def test_any_columns_name_survives(registry_url, size):
    settings = RegistrySettings(url=registry_url)
    numbers = {"Sepal Length": 1.5, "Sepal_Length": 2.5, "0": 3.0, "größe.cm": 4.0}
    fields = {"id": int, "features": dict.fromkeys(numbers, float) | {"grade": str}, "label": str}
    events = [
        {"id": 1, "features": numbers | {"grade": 7}, "label": True},
        {"features": {"0": float("nan"), "grade": "A"}},
        {"id": 1, "label": "ok"},
    ]
    values = avro_writer(settings, f"{uuid.uuid4()}-value", fields)(events * size)
    first = {f"features.{name}": value for name, value in numbers.items()} | {"features.grade": "7"}
    expected = [first | {"id": 1, "label": "true"}, {"features.grade": "A"}, {"id": 1, "label": "ok"}]
    assert rows(RecordReader(settings).read(records(values))) == expected * size


def test_a_schema_that_the_registry_refuses_is_one_line(registry_url):
    with pytest.raises(InvalidSetting, match="refused the schema"):
        Registry(RegistrySettings(url=registry_url)).register(str(uuid.uuid4()), "{")


def test_a_registry_that_fails_to_register_is_asked_three_more_times(registry, monkeypatch):
    statuses = [500, 503, 500, 200, *[500] * 4]
    monkeypatch.setattr(registry, "answer", lambda *request: (statuses.pop(0), '{"id": 7}'))
    client = Registry(RegistrySettings(url=registry.url))

    assert client.register("events-value", "{}") == 7
    with pytest.raises(RegistryUnavailable, match="HTTP 500"):
        client.register("events-value", "{}")
    assert not statuses
