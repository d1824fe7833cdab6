"""Where the schema registry is, and how to log in to it. No message here shows a setting's value."""

import base64
import re
import ssl
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import msgspec

from stream_gnb.errors import InvalidSetting

# The login runs to the last @, so a password with an unescaped / or # cannot pass for a host or a path.
_URL = re.compile(
    r"(?P<scheme>https?://)(?:(?P<username>[^:]*)(?::(?P<password>.*))?@)?"
    r"(?P<place>(?:(?:[\w-]{1,63}\.)*[\w-]{1,63}\.?|\[[0-9a-f:.]+\])(?::(?P<port>\d{1,5}))?(?:/[\w.~%:/-]*)?)",
    re.ASCII | re.IGNORECASE,
)
_PREFIX = "schema_registry_"  # What a key of this table starts with, as a flag or a variable.
_SECRETS = ("password", "token", "ssl_password")


class RegistrySettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The `[registry]` table. Files are read at each request, so a renewed token needs no restart."""

    url: str | None = None
    username: str | None = None
    password: str | None = None
    password_file: str | None = None
    token: str | None = None
    token_file: str | None = None
    ssl_cafile: str | None = None
    ssl_certfile: str | None = None
    ssl_keyfile: str | None = None
    ssl_password: str | None = None
    ssl_password_file: str | None = None

    def __post_init__(self) -> None:
        given = [name for name in self.__struct_fields__ if getattr(self, name)]
        for name in given:
            if f"{name}_file" in given:
                raise InvalidSetting(f"Both `{_PREFIX}{name}` and `{_PREFIX}{name}_file` are set. Keep one.")
        if self.url and not self.address.startswith("https"):
            # Otherwise a forgotten s would quietly send everything in the clear.
            for name in (name for name in given if name.startswith("ssl_")):
                raise InvalidSetting(f"`{_PREFIX}{name}` is set, but the URL does not start with https.")

    @property
    def address(self) -> str:
        """The URL without its login, fit for a message."""
        url = self._url()
        return url["scheme"].lower() + url["place"].rstrip("/")

    def authorization(self) -> str | None:
        """The value of the HTTP header."""
        url = self._url()
        username = self.username or unquote(url["username"] or "")
        password = self._secret("password") or unquote(url["password"] or "")
        if token := self._secret("token").strip():
            if username or password:
                raise InvalidSetting("The schema registry has both a token and a user's login. Keep one.")
            if not re.fullmatch("[!-~]+", token):
                raise InvalidSetting("`schema_registry_token` must be one word of ASCII, without Bearer.")
            return f"Bearer {token}"
        if bool(username) != bool(password):
            raise InvalidSetting(
                "A login to the schema registry needs `schema_registry_username`, and a password in "
                "STREAM_GNB_SCHEMA_REGISTRY_PASSWORD or in `schema_registry_password_file`."
            )
        login = f"{username}:{password}".encode(errors="surrogateescape")
        return f"Basic {base64.b64encode(login).decode()}" if username else None

    def tls_context(self) -> ssl.SSLContext | None:
        if not self.address.startswith("https"):
            return None
        try:
            context = ssl.create_default_context(cafile=self.ssl_cafile)
        except OSError:
            raise InvalidSetting("`schema_registry_ssl_cafile` names no file of PEM certificates.") from None
        try:
            if certificate := self.ssl_certfile:
                password = self._secret("ssl_password")
                context.load_cert_chain(certificate, self.ssl_keyfile, password)
        except OSError:
            raise InvalidSetting(
                "Cannot load the certificate for the registry. Check that `schema_registry_ssl_certfile` and "
                "`schema_registry_ssl_keyfile` are a PEM pair, and that the key's password is right."
            ) from None
        return context

    def __rich_repr__(self) -> Iterator[tuple[str, Any]]:  # type: ignore[override]
        for name, value in msgspec.structs.asdict(self).items():
            if value:
                yield name, self.address if name == "url" else "***" if name in _SECRETS else value

    def __repr__(self) -> str:
        return f"RegistrySettings({', '.join(f'{name}={value!r}' for name, value in self.__rich_repr__())})"

    def _url(self) -> re.Match[str]:
        url = _URL.fullmatch(self.url or "")
        if not url or int(url["port"] or 0) > 65535:
            raise InvalidSetting("`schema_registry_url` must be one URL, such as https://registry:8081.")
        return url

    def _secret(self, name: str) -> str:
        path = getattr(self, f"{name}_file")
        try:
            return (
                Path(path).read_text("utf-8", "replace").rstrip("\r\n") if path else getattr(self, name) or ""
            )
        except OSError as error:
            raise InvalidSetting(
                f"Cannot read the file that `{_PREFIX}{name}_file` names: {error.strerror}."
            ) from None
