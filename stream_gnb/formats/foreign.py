"""Say what a record that could not be read seems to be, so that its reject gives advice that helps."""

import re

from stream_gnb.errors import Fault

_FRAME_IT = "Write it with one of Confluent's serializers, or as JSON."
_BY_START = {
    re.compile(rb"\x03[\0\x05].{16}", re.DOTALL): f"is framed for AWS Glue's registry. {_FRAME_IT}",
    re.compile(rb"Obj\x01"): f"is a whole Avro file. {_FRAME_IT}",
    re.compile(rb"\xc3\x01"): f"is in Avro's single-object encoding. {_FRAME_IT}",
    re.compile(rb"\x1f\x8b"): "is compressed with gzip. Leave that to the producer's compression.type.",
    # No schema has the id 0, but an id of eight bytes begins like it.
    re.compile(rb"\0{5}"): (
        "has no schema id of 4 bytes. "
        "If Apicurio's serializer wrote it, set its apicurio.registry.as-confluent=true."
    ),
}
_CONTROL_BYTE = re.compile(rb"[\0-\x08]")


def explained(fault: Fault, value: bytes, has_registry: bool) -> Fault:
    if fault.kind not in ("json", "schema"):
        return fault
    for start, problem in _BY_START.items():
        if start.match(value):
            return Fault(fault.kind, f"The record {problem}")
    # Without a registry, a schema that is named in a header goes unseen.
    if fault.kind == "json" and not has_registry and _CONTROL_BYTE.search(value):
        return Fault(fault.kind, f"{fault.reason} For Avro or Protobuf, set `schema_registry_url`.")
    return fault
