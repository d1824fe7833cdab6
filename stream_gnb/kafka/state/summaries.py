"""The state topic's records for a person to read: pieces joined, and what is binary only described."""

from typing import Any

import msgspec

from stream_gnb.kafka.errors import Refusal
from stream_gnb.kafka.state.encoding import WholeEntries, decode, decode_model, is_entry
from stream_gnb.kafka.state.entries import MANIFEST, Manifest, Progress, Snapshot

_KINDS: dict[str, type] = {
    MANIFEST: Manifest,
    "snapshot": Snapshot,
    "shared": Snapshot,
    "progress": Progress,
    "journal": bytes,
}
_MODEL_FIELDS = ("base", "shard")


class Summaries:
    def __init__(self) -> None:
        self._entries = WholeEntries()

    def owns(self, key: bytes | None, value: bytes | None) -> bool:
        """Whether a record is state, and not a user's own with a key that looks alike."""
        name, later_piece = _parse(key)
        return name.partition("/")[0] in _KINDS and (value is None or later_piece or is_entry(value))

    def add(self, key: bytes | None, value: bytes | None) -> dict[str, Any] | None:
        """The entry that this record completes, if any."""
        name, later_piece = _parse(key)
        if value is None:
            return None if later_piece else {"entry": name, "deleted": True}
        self._entries.add((key or b"").decode(errors="replace"), value)
        if (data := self._entries.pop(name, None)) is None:
            return None
        try:
            entry: Any = decode(name, data, _KINDS[name.partition("/")[0]])
            fields = (
                {"rows": entry}
                if isinstance(entry, bytes)
                else msgspec.to_builtins(entry, builtin_types=[bytes])
            )
            return {"entry": name} | _described(name, fields)
        except Refusal as damage:
            return {"entry": name, "unreadable": str(damage)}


def _parse(key: bytes | None) -> tuple[str, bool]:
    name, _, piece = (key or b"").decode(errors="replace").partition("#")
    return name, bool(piece)


def _described(name: str, fields: dict[str, Any]) -> dict[str, Any]:
    for field, value in fields.items():
        if isinstance(value, dict):
            fields[field] = _described(name, value)
        elif isinstance(value, bytes) and field in _MODEL_FIELDS:
            model = decode_model(name, value)
            counts = {str(label): count for label, count in model.class_counts.items()}
            fields[field] = {"classes": counts, "features": len(model.features)} | model.settings.arguments()
        elif isinstance(value, bytes):
            fields[field] = f"{len(value):,} bytes"
    return fields
