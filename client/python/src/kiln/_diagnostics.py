"""Diagnostics as `kiln` prints them."""

from __future__ import annotations

import re
import unicodedata

from kiln.v1.compiler_service_pb2 import CompileResponse
from kiln.v1.diagnostic_pb2 import SEVERITY_REMARK, SEVERITY_WARNING, Diagnostic, Location

_CONTROL = re.compile("[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_LABELS = {SEVERITY_WARNING: "warning", SEVERITY_REMARK: "remark"}


def _escape(text: str) -> str:
    """Parts of a diagnostic come from the module, and must not steer a terminal or forge a line of a log."""
    return _CONTROL.sub(lambda found: (r"\x%02x" if found[0] < "\x80" else r"\u%04x") % ord(found[0]), text)


def _get_blanks_under(character: str) -> str:
    if character == "\t":
        return character
    if unicodedata.combining(character):
        return ""
    return "  " if unicodedata.east_asian_width(character) in ("W", "F") else " "


def _format_entry(location: Location, label: str, message: str) -> list[str]:
    numbers = [number for number in (location.line, location.column) if number and location.line]
    place = ":".join([_escape(location.file), *map(str, numbers)]) + ": " if location.file else ""
    lines = [f"{place}{label}: {_escape(message)}"]
    if location.excerpt:
        lines.append(_escape(location.excerpt))
    if location.excerpt and location.column:
        before = location.excerpt.encode()[: location.excerpt_offset].decode(errors="ignore")
        lines.append("".join(map(_get_blanks_under, _escape(before))) + "^")
    return lines


def _format_diagnostic(diagnostic: Diagnostic, suffix: str = "") -> list[str]:
    label = _LABELS.get(diagnostic.severity, "error")
    lines = _format_entry(diagnostic.location, label, diagnostic.message + suffix)
    for note in diagnostic.notes:
        lines += _format_entry(note.location, "note", note.message)
    return lines


def collect_diagnostics(response: CompileResponse) -> list[tuple[Diagnostic, str]]:
    """Each distinct one, with words for its targets unless all have it."""
    merged: dict[bytes, tuple[Diagnostic, dict[str, None]]] = {}
    for result in response.results:
        for diagnostic in result.diagnostics:
            merged.setdefault(diagnostic.SerializeToString(), (diagnostic, {}))[1][result.target] = None
    found = [(diagnostic, "") for diagnostic in response.diagnostics]
    for diagnostic, targets in merged.values():
        found.append((diagnostic, "" if len(targets) == len(response.results) else f" [{', '.join(targets)}]"))
    for bundle in response.bundles:
        found += [(diagnostic, f" [bundle of {bundle.target}]") for diagnostic in bundle.diagnostics]
    return found


def format_diagnostics(response: CompileResponse) -> str:
    return "\n".join(line for found in collect_diagnostics(response) for line in _format_diagnostic(*found))
