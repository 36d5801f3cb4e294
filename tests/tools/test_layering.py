"""A top-level folder includes only from itself and from those above it."""

import re
from pathlib import Path, PurePosixPath

import pytest

ROOT = Path(__file__).parents[2]
LAYERS = ["include", "kernels", "loader", "vm", "compiler", "tools", "tests"]
INCLUDE = re.compile(r'^\s*#\s*include\s*([<"])([^>"]+)', re.MULTILINE)
# The headers that belong to libtvmb-compiler, which libtvmb must build without.
COMPILER_ONLY = {"tvmb/compiler.h", "jansson.h"}


def breaches(layer, source):
    allowed = LAYERS[: LAYERS.index(layer) + 1]
    for bracket, header in INCLUDE.findall(source):
        parts = PurePosixPath(header).parts
        from_the_project = bracket == '"' or parts[0] in LAYERS
        if from_the_project and (parts[0] not in allowed or ".." in parts):
            yield header
        if header in COMPILER_ONLY and "compiler" not in allowed:
            yield header


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_includes_nothing_from_below(layer):
    files = sorted((ROOT / layer).rglob("*.[ch]"))
    assert files
    found = [(str(file), header) for file in files for header in breaches(layer, file.read_text())]
    assert found == []


@pytest.mark.parametrize(
    "line",
    [
        '#include "vm/executable.h"',
        "#  include <compiler/ir/ir.h>",
        '#include "kernels/../vm/executable.h"',
        '#include "executable.h"',
        "#include <tvmb/compiler.h>",
        "#include <jansson.h>",
    ],
)
def test_a_breach_is_noticed(line):
    assert list(breaches("loader", line))
