"""The first lines of the text that JAX prints: reading the signature of `main`, and restating it.

The reader takes the names of inputs and outputs, and the metadata, from the text.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tvmb._error import Error

TOKEN = "!stablehlo.token"
_TYPE = re.compile(r"tensor<(?:[^<>]|<[^<>]*>)*>|!stablehlo\.token")
_STRING = re.compile(r'"(?:[^"\\]|\\.)*"')
_ARGUMENT = re.compile(rf'(%arg\d+): ((?:{_STRING.pattern}|[^"%])*)')


@dataclass(frozen=True)
class Port:
    """An argument or result. `name` is empty where it has none."""

    type: str
    name: str = ""
    value: str = ""


@dataclass(frozen=True)
class Header:
    arguments: Sequence[Port]
    results: Sequence[Port]


def _line_of(text: str, function: str) -> re.Match[str] | None:
    return re.search(rf"^  func\.func \w+ @{function}\((.*)$", text, re.MULTILINE)


def _argument(value: str, declaration: str) -> Port:
    name = re.search(r' loc\("([^"]*)"\)', declaration)
    return Port(_TYPE.findall(declaration)[0], name[1] if name else "", value)


def read_header(text: str, function: str) -> Header | None:
    line = _line_of(text, function)
    if not line:
        return None
    results = _STRING.sub("", line[1]).partition(") -> ")[2]
    return Header(
        [_argument(*found) for found in _ARGUMENT.findall(line[1])],
        [Port(found) for found in _TYPE.findall(results)],
    )


def _quote(text: str) -> str:
    escaped = re.sub(r'["\\\n]', lambda found: f"\\{ord(found[0]):02X}", text)
    return f'"{escaped}"'


def restate(text: str, main: Header, metadata: Mapping[str, str]) -> str:
    """Every line keeps its number, so that errors point into the text that JAX gives."""
    line = _line_of(text, "main")
    module = re.search(r"^module .*?attributes \{", text, re.MULTILINE)
    if not line or not module:
        raise Error("JAX has printed its module in an unknown form", "unsupported")
    arguments = (f"{port.value}: {port.type} loc({_quote(port.name)})" for port in main.arguments)
    results = (f"{port.type} {{jax.result_info = {_quote(port.name)}}}" for port in main.results)
    parts = [
        text[: module.end()],
        *(f"{_quote(key)} = {_quote(value)}, " for key, value in metadata.items()),
        text[module.end() : line.start(1)],
        f"{', '.join(arguments)}) -> ({', '.join(results)}) {{",
        text[line.end() :],
    ]
    return "".join(parts)
