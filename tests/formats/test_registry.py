import base64
import pickle
import socket
import ssl
import sys

import pytest
import trustme
from rich.pretty import pretty_repr

from stream_gnb.errors import InvalidSetting
from stream_gnb.formats.reader import RecordReader
from stream_gnb.formats.registry import Registry, RegistryUnavailable
from stream_gnb.formats.registry_settings import RegistrySettings
from tests.formats.registries import StandIn, avro_record, records, rows

SCHEMA = avro_record(count="int")
SECRET = "s3cr/et#@x"


def read(values, **settings):
    return rows(RecordReader(RegistrySettings(**settings)).read(records(values)))


def test_a_schema_is_fetched_once_and_the_cache_is_bounded(registry):
    heads, reader = [registry.add(SCHEMA) for _ in range(257)], registry.reader()
    for _ in range(3):
        reader.read(records([heads[0] + b"\2"] * 5))
    assert len(registry.requests) == 1
    reader.read(records([head + b"\2" for head in heads]))
    reader.read(records([heads[0] + b"\2"]))
    assert len(registry.requests) == 258


@pytest.mark.parametrize("status", [0, 200, 302, 400, 401, 403, 404, 429, 500, 503])
def test_a_registry_that_fails_or_refuses_is_an_outage_and_the_same_records_read_later(registry, status):
    batch, reader = records([registry.add(SCHEMA) + b"\2", b'{"count": 2}']), registry.reader()
    registry.status = status
    with pytest.raises(RegistryUnavailable, match=registry.url):
        reader.read(batch)
    registry.status = None
    assert rows(reader.read(batch)) == [{"count": 1}, {"count": 2}]


def test_a_closed_port_and_a_wrong_path_are_outages(registry):
    value = registry.add(SCHEMA) + b"\2"
    with socket.socket() as unlistening, pytest.raises(RegistryUnavailable, match="refused"):
        unlistening.bind(("127.0.0.1", 0))
        read([value], url=f"http://127.0.0.1:{unlistening.getsockname()[1]}")
    with pytest.raises(RegistryUnavailable, match="schema_registry_url"):
        read([value], url=f"{registry.url}/wrong")


def test_an_unknown_id_rejects_its_records_until_it_is_registered(registry):
    batch, reader = records([b"\0\0\0\0\1\2", b"\0\xff\xff\xff\xff\2", b"\1" + bytes(20)]), registry.reader()
    table = reader.read(batch)
    assert rows(table) == ["schema"] * 3
    assert "needs schema 1, but the registry does not know it" in table.faults[0].reason
    registry.add(SCHEMA)
    assert rows(reader.read(batch)) == [{"count": 1}, "schema", "schema"]


@pytest.mark.parametrize(
    "entry",
    [
        ("{", "AVRO"),
        ('"Unknown"', "AVRO"),
        ("[" * 5000 + "]" * 5000, "AVRO"),
        ("{", "JSON"),
        ("message {", "PROTOBUF"),
        ("AAAA", "PROTOBUF"),
        ("{}", "THRIFT"),
        (SCHEMA, "AVRO", ["gone"]),
    ],
    ids=range(8),
)
def test_a_schema_that_cannot_be_used_rejects_its_records(registry, entry):
    assert rows(registry.read([registry.add(*entry) + b"\0"])) == ["schema"]


def test_references_that_form_a_loop_end(registry):
    registry.add(avro_record("A", count="int"), references=["b"], subject="a")
    registry.add(avro_record("B", a="A"), references=["a"], subject="b")
    assert rows(registry.read([registry.add(avro_record(b="B"), references=["b"]) + b"\2"])) == [
        {"b.a.count": 1}
    ]


def test_each_way_to_log_in(registry, tmp_path):
    value, file = registry.add(SCHEMA) + b"\2", tmp_path / "secret"
    file.write_text(f"{SECRET}\n")
    basic = "Basic " + base64.b64encode(f"me:{SECRET}".encode()).decode()
    for header, settings in [
        (basic, {"username": "me", "password": SECRET}),
        (basic, {"username": "me", "password_file": str(file)}),
        (basic, {"url": registry.url.replace("//", f"//me:{SECRET}@")}),
        (basic, {"url": registry.url.replace("//", "//me:s3cr%2Fet%23%40x@")}),
        (f"Bearer {SECRET}", {"token": SECRET}),
        (f"Bearer {SECRET}", {"token_file": str(file)}),
    ]:
        registry.authorization = header
        assert read([value], **{"url": registry.url} | settings) == [{"count": 1}]


def test_a_renewed_token_needs_no_restart(registry, tmp_path):
    batch, file = records([registry.add(SCHEMA) + b"\2"]), tmp_path / "token"
    file.write_text("old")
    registry.authorization = "Bearer new"
    reader = RecordReader(RegistrySettings(url=registry.url, token_file=str(file)))
    with pytest.raises(RegistryUnavailable, match="credentials"):
        reader.read(batch)
    file.write_text("new")
    assert rows(reader.read(batch)) == [{"count": 1}]


def test_a_secret_is_in_no_message_or_repr(registry):
    registry.status = 401
    for given in (
        {"url": registry.url.replace("//", f"//me:{SECRET}@")},
        {"url": registry.url, "username": "me", "password": SECRET},
        {"url": registry.url, "token": SECRET},
    ):
        settings = pickle.loads(pickle.dumps(RegistrySettings(**given)))
        with pytest.raises(RegistryUnavailable) as outage:
            Registry(settings).schema(1)
        shown = f"{settings} {settings!r} {pretty_repr(settings)} {outage.value}"
        assert "s3cr" not in shown and settings.authorization().split()[1] not in shown


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"url": f"me:{SECRET}@127.0.0.1"}, "must be one URL"),
        ({"url": "http://me:s3cr"}, "must be one URL"),
        ({"url": "http://127.0.0.1/?token=s3cr"}, "must be one URL"),
        ({"url": "http://127.0.0.1:1,http://127.0.0.1:2"}, "must be one URL"),
        ({"password": SECRET}, "needs `schema_registry_username`"),
        ({"password_file": SECRET, "username": "me"}, "Cannot read"),
        ({"token": f"{SECRET}\r\nHost: x"}, "one word"),
        ({"token": SECRET, "token_file": "file"}, "Keep one"),
        ({"token": SECRET, "username": "me"}, "Keep one"),
        ({"ssl_password": SECRET}, "https"),
        ({"url": "https://127.0.0.1", "ssl_cafile": SECRET}, "PEM"),
        ({"url": "https://127.0.0.1", "ssl_certfile": SECRET}, "PEM pair"),
    ],
)
def test_a_wrong_setting_is_refused_at_the_start_without_its_value(settings, message):
    with pytest.raises(InvalidSetting, match=message) as refusal:
        RecordReader(RegistrySettings(**{"url": "http://127.0.0.1"} | settings))
    assert "s3cr" not in str(refusal.value)


def test_credentials_follow_no_redirect_and_no_proxy(registry, monkeypatch):
    with StandIn() as other, pytest.raises(RegistryUnavailable, match="307"):
        monkeypatch.setenv("http_proxy", other.url)
        monkeypatch.setenv("no_proxy", "")
        registry.status, registry.location = 307, f"{other.url}/schemas/ids/1"
        read([b"\0\0\0\0\1\2"], url=registry.url, token=SECRET)
    assert other.requests == []


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
def test_tls_checks_the_server_and_shows_the_clients_certificate(tmp_path):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.configure_trust(context)
    context.verify_mode = ssl.CERT_REQUIRED
    files = {"ssl_cafile": str(tmp_path / "ca.pem"), "ssl_certfile": str(tmp_path / "me.pem")}
    authority.cert_pem.write_to_path(files["ssl_cafile"])
    authority.issue_cert("me").private_key_and_cert_chain_pem.write_to_path(files["ssl_certfile"])
    with StandIn(tls=context) as registry:
        value = registry.add(SCHEMA) + b"\2"
        assert read([value], url=registry.url, **files) == [{"count": 1}]
        with pytest.raises(RegistryUnavailable, match="certificate verify failed"):
            read([value], url=registry.url, ssl_certfile=files["ssl_certfile"])
        with pytest.raises(RegistryUnavailable):
            read([value], url=registry.url, ssl_cafile=files["ssl_cafile"])


@pytest.mark.parametrize(("language", "library"), [("AVRO", "pyruhvro"), ("PROTOBUF", "ptars")])
def test_a_missing_library_stops_with_what_to_install(registry, monkeypatch, language, library):
    monkeypatch.delitem(sys.modules, f"stream_gnb.formats.{language.lower()}", raising=False)
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(InvalidSetting, match=rf"^[^\n]*pip install 'stream-gnb\[{language.lower()}\]'$"):
        registry.read([registry.add(SCHEMA, language) + b"\0"])
