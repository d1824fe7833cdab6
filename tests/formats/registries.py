"""A stand-in for a schema registry on 127.0.0.1, which can be made to fail, and ways to look at a table."""

import base64
import io
import json
import pickle
import random
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import fastavro
import grpc_tools
from confluent_kafka.schema_registry.confluent.type import decimal_pb2
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from google.protobuf.message_factory import GetMessages
from grpc_tools import protoc

from stream_gnb.formats.decoder import FEWEST_FOR_COLUMNS
from stream_gnb.formats.reader import RecordReader
from stream_gnb.formats.records import Records
from stream_gnb.formats.registry_settings import RegistrySettings
from stream_gnb.formats.table import as_list
from tests.processes import http_get

MANY = FEWEST_FOR_COLUMNS  # So many records of one schema are decoded as a batch.


class StandIn(ThreadingHTTPServer):
    """It has the schemas that were added or, given `upstream`, passes each GET on to a real registry."""

    def __init__(self, upstream=None, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.upstream = upstream
        self.entries = {"/schemas/types": ["AVRO"]}
        self.requests = []  # Each one's path, and its Authorization header.
        self.authorization = None  # What that header must be.
        self.status = None  # Given to every request. 0 hangs up.
        self.location = ""
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    def add(self, schema, language="AVRO", references=(), subject=None):
        """The head of the schema's records. A reference is a subject, which is also its name."""
        id = len(self.entries)
        entry = {
            "schema": schema if isinstance(schema, str) else json.dumps(schema),
            "references": [{"name": name, "subject": name, "version": 1} for name in references],
        } | ({} if language == "AVRO" else {"schemaType": language})
        self.entries[f"/schemas/ids/{id}"] = entry
        if subject:
            self.entries[f"/subjects/{subject.replace('/', '%2F')}/versions/1"] = entry
        return b"\0" + id.to_bytes(4)

    def reader(self, **options):
        return RecordReader(RegistrySettings(url=self.url), **options)

    def read(self, values, **columns):
        return self.reader().read(records(values, **columns))

    def answer(self, path, authorization):
        self.requests.append((path, authorization))
        if self.status is not None or self.authorization not in (None, authorization):
            return 401 if self.status is None else self.status, f"Not for {authorization}"
        if self.upstream:
            return http_get(self.upstream + path)
        if (entry := self.entries.get(path.partition("?")[0])) is not None:
            return 200, json.dumps(entry)
        return 404, json.dumps({"error_code": 40403 if path.startswith("/schemas/ids/") else 404})


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        status, text = self.server.answer(self.path, self.headers["Authorization"])
        if status:
            self.send_response(status)
            self.send_header("Location", self.server.location)
            self.end_headers()
            self.wfile.write(text.encode())

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.do_GET()

    def log_message(self, *arguments):
        pass


def records(values, **columns):
    return Records(values, range(len(values)), **columns)


def rows(table):
    """Each record's values by path, without the missing ones; or the kind of its fault."""
    columns = {name: as_list(table.column(name)) for name in table.names}
    return [
        table.faults[index].kind
        if index in table.faults
        else {name: column[index] for name, column in columns.items() if column[index] is not None}
        for index in range(len(table))
    ]


def avro_record(name="Event", /, **fields):
    return {"type": "record", "name": name, "fields": [{"name": n, "type": t} for n, t in fields.items()]}


def avro_bytes(schema, value):
    body = io.BytesIO()
    fastavro.schemaless_writer(body, schema, value)
    return body.getvalue()


def kinds_under_a_memory_cap(registry, values):
    """Read in a process of its own, which an abort or an endless loop cannot take the tests down with."""
    script = """if True:
        import json, pickle, resource, sys
        import stream_gnb.formats.avro, stream_gnb.formats.protobuf
        from tests.formats.registries import RecordReader, RegistrySettings, records
        url, values = pickle.load(sys.stdin.buffer)
        resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        faults = RecordReader(RegistrySettings(url=url)).read(records(values)).faults
        grown = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
        assert grown * (1 if sys.platform == "darwin" else 1024) < 200e6, grown
        print(json.dumps([faults[index].kind for index in sorted(faults)]))"""
    given, root = pickle.dumps((registry.url, values)), Path(__file__).parents[2]
    run = subprocess.run(
        [sys.executable, "-c", script], input=given, capture_output=True, cwd=root, timeout=120
    )
    assert (run.returncode, run.stderr) == (0, b"")
    return json.loads(run.stdout)


def compile_proto(text, folder, name="event.proto"):
    """A file's descriptor in base64, as Python's serializer registers it, and its classes by their names."""
    (folder / name).write_text(text)
    site = Path(grpc_tools.__file__).parents[1]
    paths = (folder, site, site / "grpc_tools" / "_proto")
    given = FileDescriptorSet(file=[FileDescriptorProto.FromString(decimal_pb2.DESCRIPTOR.serialized_pb)])
    (folder / "given").write_bytes(given.SerializeToString())
    options = [f"--descriptor_set_in={folder}/given", "--include_imports", f"-o{folder}/compiled"]
    assert protoc.main(["protoc", *(f"-I{path}" for path in paths), *options, name]) == 0
    files = FileDescriptorSet.FromString((folder / "compiled").read_bytes()).file
    return base64.b64encode(files[-1].SerializeToString()).decode(), GetMessages(files)


def debezium_records(converter, registry):
    """What Debezium 3.7 wrote for a row in a snapshot, an insert, its label by an update, and a delete."""
    folder = Path(__file__).with_name("debezium")
    if converter != "avro":
        return (folder / f"{converter}.jsonl").read_bytes().splitlines()
    recorded = json.loads((folder / "avro.json").read_text())
    for name, schema in recorded["references"].items():
        registry.add(schema, subject=name)
    head = registry.add(recorded["schema"], references=recorded["references"])
    return [head + bytes.fromhex(body) for body in recorded["bodies"]]


def assert_changed_bytes_read_alike(reader, decoder, head, good):
    """A record whose bytes were changed at random must read the same alone as in a batch."""
    pick, as_columns = random.Random(1), 0
    for _ in range(200):
        body = bytearray(good)
        place = pick.randrange(len(body))
        body[place : place + pick.randrange(3)] = pick.randbytes(pick.randrange(3))
        bodies = [bytes(body)] + [good] * (MANY - 1)
        as_columns += decoder.try_columns(bodies) is not None
        alone, together = (rows(reader.read(records([head + b for b in bodies[:n]])))[0] for n in (1, MANY))
        assert alone == together
    assert 30 < as_columns < 170
