"""Writes a .pt2 file in the JSON form. `tvmb compile` runs this, and shows what it prints."""

import logging
import sys
import warnings
from typing import Any

from tvmb._compile import load_archive
from tvmb._error import Error

_EXIT_REFUSED = 3  # as in tools/cli/pytorch.c


def _translate(archive: str, graph: str, *outputs: str) -> None:
    program: Any = load_archive(archive)
    if not hasattr(program, "graph_signature"):
        raise Error("this is no file from torch.export.save", "invalid_model")
    import tvmb.torch

    tvmb.torch.from_exported(program, outputs=outputs).save(graph)


def main() -> int:
    logging.disable()
    with warnings.catch_warnings(record=True, action="ignore") as ours:
        warnings.filterwarnings("always", "tvmb: ")
        try:
            _translate(*sys.argv[1:])
        except Error as error:
            print(error)
            return _EXIT_REFUSED
    for warning in ours:
        print(warning.message)
    return 0


if __name__ == "__main__":
    sys.exit(main())
