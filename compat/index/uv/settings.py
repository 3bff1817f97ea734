"""Reads the settings that uv arrives at, once it has merged its variables and config files.

compat lists releases itself, and needs these to see the same ones as uv, which installs them.
`--show-settings` prints them in Rust's debug form, as indented `name: value,` lines. That form is
no promise of uv's, so a setting that is absent is an error: taken for unset, `offline` would be
ignored without a word.
"""

import re
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from functools import cache
from urllib.parse import urlsplit

from compat.errors import UnavailableError

_MOMENT = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d")
_SPAN_PART = re.compile(r"\b(\d+)([wdhms])\b")
_UNITS = {"w": "weeks", "d": "days", "h": "hours", "m": "minutes", "s": "seconds"}
_DEFAULT_PORTS = {"http": 80, "https": 443}


@dataclass(frozen=True)
class IndexSettings:
    """What uv was told about one index, beyond its address."""

    tree: str = ""  # this index's part of what uv printed; empty if it has no settings

    @property
    def name(self) -> str:
        return _text(_value("name", self.tree))

    @property
    def is_flat(self) -> bool:
        """Say whether it is one page or folder of files, with no page for each package."""
        return _value("format", self.tree) == "Flat,"

    @property
    def ignored_statuses(self) -> set[int]:
        """Return the HTTP statuses that only mean that the index lacks a package."""
        return {int(code) for code in re.findall(r"\d+", _value("ignore_error_codes", self.tree))}

    @property
    def file_address(self) -> str | None:
        """Return the `file:` address of a local index, which may have been given as relative."""
        if _text(_value("scheme", self.tree)) != "file":
            return None
        return f"file://{_text(_value('path', self.tree))}"


@dataclass(frozen=True)
class UvSettings:
    """uv's settings, as it printed them."""

    tree: str

    @property
    def is_offline(self) -> bool:
        """Say whether uv is to stay off the network."""
        return _value("connectivity", self.tree) == "Offline,"

    @property
    def stops_at_first_index(self) -> bool:
        """Say whether a package comes only from the first index that has it."""
        return not _value("index_strategy", self.tree).startswith("Unsafe")

    @property
    def uses_keyring(self) -> bool:
        """Say whether the `keyring` program is asked for passwords."""
        return _value("keyring_provider", self.tree) == "Subprocess,"

    @property
    def uses_system_certificates(self) -> bool:
        """Say whether the system's certificates are trusted."""
        # uv has renamed it twice.
        value = _value("(?:stores|tls_ca_stores|system_certs)", self.tree)
        return value == "true," or "System" in value

    def of_index(self, address: str) -> IndexSettings:
        """Return the settings of the index that was given by this address."""
        for tree in _blocks(r"Index \{", _value("indexes", self.tree)):
            if without_login(_text(_value("given", tree))) == without_login(address):
                return IndexSettings(tree)
        return IndexSettings()

    def is_insecure_host(self, address: str) -> bool:
        """Say whether the user has turned off the check of this address's certificate."""
        hosts = _value("allow_insecure_host", self.tree)
        if re.search(r"^ *Wildcard,", hosts, re.MULTILINE):
            return True
        scheme, host, port = origin_of(address)
        return any(
            _text(_value("host", entry)).lower() == host
            and _text(_value("scheme", entry)) in ("", scheme)
            and re.findall(r"\d+", _value("port", entry)) in ([], [str(port)])
            for entry in _blocks(r"Host \{", hosts)
        )

    def cutoff(self, package: str, index: IndexSettings) -> datetime | None:
        """Return the moment from which a package's uploads are excluded, by `exclude-newer`."""
        everywhere = _value("exclude_newer", self.tree, r"ExcludeNewer \{")
        most_specific_first = (
            _entry_of(package, _value("package", everywhere)),
            # An index's own limits came in later releases of uv than the global ones.
            _entry_of(package, "".join(_blocks("exclude_newer_package: ", index.tree))),
            "".join(_blocks("exclude_newer: ", index.tree)).partition(": ")[2],
            _value("global", everywhere),
        )
        for setting in most_specific_first:
            if setting not in ("", "None,"):
                return _moment_in(setting)
        return None

    def forbids(self, package: str, kind: str) -> bool:
        """Say whether `no-binary` rules out a "wheel", or `only-binary` an "sdist"."""
        option = "no_binary" if kind == "wheel" else "no_build"
        packages = _value(option, _value("build_options", self.tree))
        return packages == "All," or f'"{package}"' in packages


def without_login(address: str) -> str:
    """Return an address with no user, password or final slash."""
    return re.sub(r"(?<=://)[^/]*@", "", address, count=1).rstrip("/")


def origin_of(address: str) -> tuple[str, str | None, int | None]:
    """Return the scheme, host and port, which together tell one server from another."""
    parts = urlsplit(address)
    return parts.scheme, parts.hostname, parts.port or _DEFAULT_PORTS.get(parts.scheme)


def _blocks(start: str, tree: str) -> list[str]:
    """Return each line that begins with a pattern, along with the lines indented below it."""
    return [match[0] for match in re.finditer(rf"(?m)^( *){start}.*(?:\n\1 .*)*", tree)]


@cache
def _value(name: str, tree: str, start: str = "") -> str:
    """Return the first value that has this name, and that begins with the pattern `start`."""
    blocks = _blocks(f"{name}: {start}", tree)
    if tree and not blocks:
        raise UnavailableError(
            f'this release of uv does not report its setting "{name}", which compat has to '
            "follow; upgrade compat, or install an earlier uv"
        )
    return blocks[0].partition(": ")[2] if blocks else ""


def _text(value: str) -> str:
    match = re.search(r'"(.*)"', value)
    return match[1] if match else ""


def _entry_of(package: str, table: str) -> str:
    for entry in table.split("PackageName(")[1:]:
        if _text(entry) == package:
            return entry.partition("):")[2]
    return ""


def _moment_in(setting: str) -> datetime | None:
    """Return the moment that a setting names, as a time or as a span before now."""
    if moment := _MOMENT.search(setting):
        return datetime.fromisoformat(moment[0]).replace(tzinfo=timezone.utc)
    if span := {_UNITS[unit]: int(count) for count, unit in _SPAN_PART.findall(setting)}:
        return datetime.now(timezone.utc) - timedelta(**span)
    return None  # it is turned off
