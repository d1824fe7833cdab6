"""Gather settings: a flag, over a STREAM_GNB_* variable, over the TOML file, over the default.

A setting has one name. `label_wait_seconds` is the flag `--label-wait-seconds`, the variable
STREAM_GNB_LABEL_WAIT_SECONDS, and `wait_seconds` in `[labels]`. An error names a setting but never shows
its value, which may be a secret in the wrong place.
"""

import os
import re
import tomllib
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import msgspec

from stream_gnb.errors import InvalidSetting, quoted
from stream_gnb.formats.registry_settings import RegistrySettings
from stream_gnb.kafka.settings import KafkaSettings
from stream_gnb.model import StreamingGNB, Threshold
from stream_gnb.plan import EventMapping, label_of
from stream_gnb.service.settings import MonitoringSettings
from stream_gnb.stream import LateLabels

_PREFIX = "STREAM_GNB_"
# Kubernetes sets such variables for any service whose name starts with stream-gnb.
_SERVICE_LINK = re.compile(r"\w*_(SERVICE_HOST|SERVICE_PORT\w*|PORT_\d+_\w+)=.*|\w*_PORT=(tcp|udp)://.*")


class ModelTable(msgspec.Struct, frozen=True, kw_only=True):
    calibrated: bool | None = None
    smoothing: float = 1.0
    priors: dict[str, float] | None = None
    half_life: float | None = None
    half_life_seconds: float | None = None
    adaptive: bool = False
    categorical: tuple[str, ...] = ()
    reasons: Annotated[int, msgspec.Meta(ge=0)] = 0
    threshold: str | None = None

    def __post_init__(self) -> None:
        if self.half_life is not None and self.half_life_seconds is not None:
            raise InvalidSetting("Both `half_life` (in rows) and `half_life_seconds` are set. Keep one.")
        self.parsed_threshold()

    def parsed_threshold(self) -> Threshold | None:
        if self.threshold is None:
            return None
        label, _, probability = self.threshold.rpartition("=")
        with suppress(ValueError):
            if label.strip() and 0 <= float(probability) <= 1:
                return Threshold(label_of(label), float(probability))
        raise InvalidSetting("`threshold` must be a class and a probability from 0 to 1, such as fraud=0.2.")

    def build(self, categorical: Collection[str] | None = None) -> StreamingGNB:
        """An empty model. `categorical` replaces the setting, for a file whose plan found more."""
        return StreamingGNB(
            calibrated=self.calibrated,
            smoothing=self.smoothing,
            priors=None if self.priors is None else {label_of(label): p for label, p in self.priors.items()},
            half_life=self.half_life_seconds if self.half_life is None else self.half_life,
            adaptive=self.adaptive,
            categorical=tuple(self.categorical if categorical is None else categorical) or None,
        )


class ServeTable(msgspec.Struct, frozen=True, kw_only=True):
    workers: Annotated[int, msgspec.Meta(ge=1, le=256)] = 1
    warm_start: str | None = None


class Settings(msgspec.Struct, frozen=True, kw_only=True):
    """One field per TOML table, and `given`: the names of the settings that are not left to their default."""

    model: ModelTable
    events: EventMapping
    labels: LateLabels
    kafka: KafkaSettings
    registry: RegistrySettings
    monitoring: MonitoringSettings
    serve: ServeTable
    given: frozenset[str]


class Setting(NamedTuple):
    table: str
    key: str
    type: Any


_TABLES = {field.name: field.type for field in msgspec.structs.fields(Settings) if field.name != "given"}
_NAME_PREFIXES = {"labels": "label_", "registry": "schema_registry_"}
SETTINGS = {
    _NAME_PREFIXES.get(table, "") + field.name: Setting(table, field.name, field.type)
    for table, struct in _TABLES.items()
    for field in msgspec.structs.fields(struct)
}


def load_settings(options: Mapping[str, Any]) -> Settings:
    """The settings for a command's click options. Options that are not settings are passed over."""
    given = dict(_from_file(options["config"])) if options.get("config") else {}
    for source in (_from_environment(), _from_flags(options)):
        for name, value in source:
            # A password in the environment overrides a password file in the TOML, and the other way round.
            rival = name.removesuffix("_file") if name.endswith("_file") else f"{name}_file"
            if rival in given and f"{_PREFIX}{rival.upper()}" not in os.environ:
                del given[rival]
            given[name] = value
    tables: dict[str, dict[str, Any]] = {table: {} for table in _TABLES}
    for name, value in given.items():
        tables[SETTINGS[name].table][SETTINGS[name].key] = value
    return Settings(
        **{table: _TABLES[table](**keys) for table, keys in tables.items()}, given=frozenset(given)
    )


def _from_file(path: Path) -> Iterator[tuple[str, Any]]:
    try:
        document = tomllib.loads(path.read_text("utf-8-sig"))
    except UnicodeDecodeError:
        raise InvalidSetting(f"{path} is not UTF-8 text. --config takes a TOML file.") from None
    except tomllib.TOMLDecodeError as error:
        raise InvalidSetting(f"{path} is not valid TOML: {error}.") from None
    names = {(setting.table, setting.key): name for name, setting in SETTINGS.items()}
    for table, keys in document.items():
        if not isinstance(keys, dict):
            raise InvalidSetting(f"{path}: {quoted(table)} is outside any table.{_toml_hint(table)}")
        if table not in _TABLES:
            raise InvalidSetting(
                f"{path}: there is no table {quoted(table)}. The tables are {', '.join(_TABLES)}."
            )
        for key, value in keys.items():
            if (table, key) not in names:
                passthrough = " Other client settings go in [kafka.options]." if table == "kafka" else ""
                raise InvalidSetting(
                    f"{path}: [{table}] has no setting {quoted(key)}.{_toml_hint(key)}{passthrough}"
                )
            yield names[table, key], _checked(value, names[table, key], f"{path}: {key} in [{table}]")


def _from_environment() -> Iterator[tuple[str, Any]]:
    names = {f"{_PREFIX}{name.upper()}": name for name in SETTINGS}
    for variable, text in os.environ.items():
        if not variable.startswith(_PREFIX) or not text or _SERVICE_LINK.fullmatch(f"{variable}={text}"):
            continue
        if variable == f"{_PREFIX}CONFIG":
            continue  # click has read it.
        if variable not in names:
            hint = "".join(f" Did you mean {close}?" for close in get_close_matches(variable, names, 1, 0.8))
            raise InvalidSetting(f"The variable {quoted(variable)} is not a setting.{hint}")
        yield names[variable], _parsed(text, names[variable], variable)


def _from_flags(options: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in options.items():
        if name in SETTINGS and value is not None and value != ():
            read = _parsed if isinstance(value, str) else _checked
            yield name, read(value, name, f"--{name.replace('_', '-')}")


def _parsed(text: str, name: str, where: str) -> Any:
    """A setting from one piece of text: `a,b` for a list, `a=1,b=2` for priors, JSON for a table."""
    kind = msgspec.inspect.type_info(SETTINGS[name].type)
    value: Any = text
    if isinstance(kind, msgspec.inspect.CollectionType):
        value = [item.strip() for item in text.split(",")]
    elif name == "options" or (name == "priors" and text.startswith("{")):
        try:
            value = msgspec.json.decode(text)
        except msgspec.DecodeError:
            raise InvalidSetting(f"{where} is not a JSON object.") from None
    elif name == "priors":
        pairs = [item.rpartition("=") for item in text.split(",")]
        if not all(label for label, _, _ in pairs):
            raise InvalidSetting(f"{where} must look like ok=0.99,fraud=0.01.")
        value = {label.strip(): probability.strip() for label, _, probability in pairs}
    return _checked(value, name, where, strict=False)


def _checked(value: Any, name: str, where: str, *, strict: bool = True) -> Any:
    try:
        return msgspec.convert(value, SETTINGS[name].type, strict=strict)
    except msgspec.ValidationError as error:
        kind = msgspec.inspect.type_info(SETTINGS[name].type)
        if isinstance(kind, msgspec.inspect.LiteralType):
            raise InvalidSetting(f"{where} must be one of {', '.join(map(str, kind.values))}.") from None
        raise InvalidSetting(f"{where}: {error}.") from None


def _toml_hint(key: str) -> str:
    spellings = {setting.key: setting for setting in SETTINGS.values()} | SETTINGS
    close = (spellings[spelling] for spelling in get_close_matches(key, spellings, 1, 0.75))
    return "".join(f" Did you mean {setting.key} in [{setting.table}]?" for setting in close)
