"""Compile a Protobuf schema, whose files may each be .proto text or a descriptor in base64."""

import base64
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from stream_gnb.errors import StreamGNBError, quoted
from stream_gnb.formats.extras import needing_extra
from stream_gnb.formats.registry import Schema, UnusableSchema

with needing_extra("protobuf"):
    import grpc_tools  # noqa: F401
    from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
    from google.type import date_pb2

_TOP = "stream-gnb-top.proto"
_COMPILE_SECONDS = 60
_BASE64 = re.compile(r"[A-Za-z0-9+/=\s]+")
_SAFE_NAME = re.compile(r"(\w[\w.-]{0,200}/){0,30}\w[\w.-]{0,200}", re.ASCII)
# Schemas import these, and Google's own, with no reference: each reader is expected to have them.
_CONFLUENT = {
    "confluent/type/decimal.proto": """
        syntax = "proto3"; package confluent.type;
        message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }""",
    "confluent/types/decimal.proto": """syntax = "proto3"; import public "confluent/type/decimal.proto";""",
    "confluent/type/variant.proto": """
        syntax = "proto3"; package confluent.type;
        message Variant { bytes metadata = 1; bytes value = 2; }""",
    "confluent/meta.proto": """
        syntax = "proto3"; package confluent; import "google/protobuf/descriptor.proto";
        message Rule { string name = 1; string doc = 2; string expr = 3; string sql = 4; }
        message Meta {
            string doc = 1; map<string, string> params = 2; repeated string tags = 3; repeated Rule rules = 4;
        }
        extend google.protobuf.FileOptions { Meta file_meta = 1088; }
        extend google.protobuf.MessageOptions { Meta message_meta = 1088; }
        extend google.protobuf.FieldOptions { Meta field_meta = 1088; }
        extend google.protobuf.EnumOptions { Meta enum_meta = 1088; }
        extend google.protobuf.EnumValueOptions { Meta enum_value_meta = 1088; }""",
}


def is_descriptor(text: str) -> bool:
    return _BASE64.fullmatch(text) is not None


def compiled(schema: Schema) -> list[FileDescriptorProto]:
    """Every file after those that it imports, so the schema's own comes last."""
    descriptors, texts = FileDescriptorSet(), {}
    for name, text in (_CONFLUENT | schema.references | {_TOP: schema.text}).items():
        if is_descriptor(text):
            descriptors.file.add().ParseFromString(base64.b64decode(text))
            descriptors.file[-1].name = name
        elif _SAFE_NAME.fullmatch(name):
            texts[name] = text
        else:
            raise UnusableSchema(f"it imports {quoted(name)}, which is no plain relative path")
    try:
        with tempfile.TemporaryDirectory(prefix="stream-gnb-proto-") as folder:
            return list(FileDescriptorSet.FromString(_protoc(Path(folder), descriptors, texts)).file)
    except (FileExistsError, NotADirectoryError, IsADirectoryError):
        raise UnusableSchema("it imports a name both as a file and as a folder") from None
    except (OSError, subprocess.SubprocessError) as error:
        raise StreamGNBError(f"Cannot run Protobuf's compiler in a temporary folder: {error}") from None


def _protoc(folder: Path, descriptors: FileDescriptorSet, texts: dict[str, str]) -> bytes:
    """It runs as a process of its own, because it prints its errors and may abort."""
    (folder / "given").write_bytes(descriptors.SerializeToString())
    for name, text in texts.items():
        (folder / "texts" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "texts" / name).write_text(text, "utf-8")
    options = ["-Itexts", f"-Igoogle/type={Path(date_pb2.__file__).parent}", "--descriptor_set_in=given"]
    command = [sys.executable, "-m", "grpc_tools.protoc", *options, "--include_imports", "-ocompiled", _TOP]
    run = subprocess.run(
        command, cwd=folder, capture_output=True, timeout=_COMPILE_SECONDS, start_new_session=True
    )
    errors = [line for line in run.stderr.decode(errors="replace").splitlines() if "warning:" not in line]
    if run.returncode and any(".proto:" in line for line in errors):
        raise UnusableSchema(f"it does not compile: {quoted(errors[0].removeprefix(f'{_TOP}:'))}")
    run.check_returncode()
    return (folder / "compiled").read_bytes()
