"""Lists all that a program can name, a line each: `python interface.py > interface.txt`.

A line holds what a caller relies on, such as a field's position or a parameter's default, so that
a change which could break one changes a line, and one which only adds, only adds lines.
"""

import dataclasses
import importlib
import inspect
import pkgutil
import re
import subprocess
from pathlib import Path

import tvmb

HEADERS = sorted((Path(__file__).parents[2] / "include/tvmb").glob("*.h"))
COMPOUND = r"(?:typedef )?(struct|enum) ?(\w*) \{(.*?)\} ?\w*;"
FLAGS = r"^  (?:    |(?=-\w,))((?:-\w, )?--[\w-]+)( \S)?"
PROTOCOLS = re.compile(r"__(call|getitem|eq|hash|len|bool|int|float|index|array|dlpack\w*|enter)__")


def c_lines(header):
    text = re.sub(r"/\*.*?\*/|#ifdef __cplusplus.*?#endif", "", header.read_text(), flags=re.DOTALL)
    yield from re.findall(r"^#define TVMB_\w+ \d+$", text, re.MULTILINE)
    text = " ".join(re.sub(r"^#.*|TVMB_API|TVMB_MUST_USE", "", text, flags=re.MULTILINE).split())
    text = text.replace("( ", "(")
    for kind, name, body in re.findall(COMPOUND, text):
        members = [member.strip() for member in body.split(";" if kind == "struct" else ",")]
        for position, member in enumerate(filter(None, members)):
            yield f"struct {name} {position}: {member}" if kind == "struct" else member
    yield from filter(None, map(str.strip, re.sub(COMPOUND, "", text).split(";")))


def parameter_lines(name, function):
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # a C type that a caller does not construct
        return
    for position, parameter in enumerate(p for p in parameters if p.name != "self"):
        default = "" if parameter.default is parameter.empty else f"={parameter.default!r}"
        yield (
            f"{name}("
            + {
                parameter.POSITIONAL_ONLY: f"{position}{default})",
                parameter.POSITIONAL_OR_KEYWORD: f"{position}: {parameter.name}{default})",
                parameter.VAR_POSITIONAL: "*)",
                parameter.KEYWORD_ONLY: f"{parameter.name}{default})",
                parameter.VAR_KEYWORD: "**)",
            }[parameter.kind]
        )


def is_only_handed_out(value):
    return dataclasses.is_dataclass(value) or value in (tvmb.Executable, tvmb.Module)


def object_lines(name, value):
    yield name
    if callable(value) and not is_only_handed_out(value):
        yield from parameter_lines(name, value)
    if not inspect.isclass(value):
        return
    ours = [base for base in value.__mro__ if base.__module__.startswith("tvmb")]
    for member in {key for base in ours for key in (*vars(base), *inspect.get_annotations(base))}:
        if PROTOCOLS.fullmatch(member):
            yield f"{name}.{member}"
        elif not member.startswith("_"):
            yield from object_lines(f"{name}.{member}", getattr(value, member, None))


def python_lines():
    inner = [found.name for found in pkgutil.iter_modules(tvmb.__path__) if found.name[0] != "_"]
    for module in [tvmb, *(importlib.import_module(f"tvmb.{name}") for name in inner)]:
        for name in module.__all__:
            yield from object_lines(f"{module.__name__}.{name}", getattr(module, name))
    loaders = vars(importlib.import_module("tvmb._executable"))
    for name in ("load_unchanged", "load_in_place"):  # which pickles call
        yield from object_lines(f"tvmb._executable.{name}", loaders[name])
    options = importlib.import_module("tvmb._passes").PassOptions
    yield from (f"tvmb.compile({name})" for name in options.__annotations__)


def command_lines():
    def help_of(*words):
        return subprocess.check_output(["tvmb", *words, "--help"], text=True)

    for command in re.findall(r"^  (\w+) ", help_of(), re.MULTILINE):
        for flags, value in re.findall(FLAGS, help_of(command), re.MULTILINE):
            yield f"tvmb {command} {flags}" + (" VALUE" if value else "")


def lines():
    found = {f"{header.name}: {line}" for header in HEADERS for line in c_lines(header)}
    found |= {f"python: {line}" for line in python_lines()}
    found |= {f"command: {line}" for line in command_lines()}
    return found | {f"pass: {described.name}" for described in tvmb.passes()}


if __name__ == "__main__":
    print("\n".join(sorted(lines())))
