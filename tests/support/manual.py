"""Reads the pages under docs/."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def page(name):
    return (ROOT / "docs" / name).read_text()


def table_column(text, heading, column):
    """The words in backquotes in one column of every table whose first heading matches."""
    tables = re.findall(rf"^\| (?:{heading}) \|.*\n((?:\|.*\n)+)", text, re.MULTILINE)
    cells = [row.split("|")[column + 1] for table in tables for row in table.splitlines()]
    return set(re.findall(r"`(\w+)`", " ".join(cells)))


def documented_ops():
    """Those of the JSON form, which test_manual.c holds to the op table."""
    return {"if", "while", *table_column(page("ops.md") + page("json.md"), "op|functions", 0)}


def examples(path):
    """The language and the text of each block of code."""
    return re.findall(r"^```(\w*)\n(.*?)^```$", path.read_text(), re.MULTILINE | re.DOTALL)
