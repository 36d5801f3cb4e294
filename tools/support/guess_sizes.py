"""Suggests sizes at which to try a model, from `tvmb inspect --json` on standard input.

usage: guess_sizes.py TRIAL (0, 1 or 2). It prints a --dim flag for each symbol, a flag to a line.
"""

import json
import sys

BATCHES = (1, 2, 4)
CHANNELS = (3, 3, 3)
PIXELS = (224, 256, 320)
LENGTHS = (16, 64, 128)
SAMPLES = (512, 4000, 16000)


def plausible_sizes(symbol: str, axis: int, rank: int) -> tuple[int, ...]:
    if "batch" in symbol.lower() or (axis == 0 and rank > 1):
        return BATCHES
    if "channel" in symbol.lower():
        return CHANNELS
    if "sample" in symbol.lower():
        return SAMPLES
    return PIXELS if rank == 4 else LENGTHS


def main(trial: int) -> None:
    functions = json.load(sys.stdin)["functions"]
    function = next((each for each in functions if each["name"] == "main"), functions[0])
    sizes: dict[str, int] = {}
    for parameter in function["inputs"]:
        shape = parameter["shape"]
        for axis, size in enumerate(shape):
            if isinstance(size, str):
                sizes.setdefault(size, plausible_sizes(size, axis, len(shape))[trial])
    for symbol, size in sizes.items():
        print(f"--dim={symbol}={size}")


if __name__ == "__main__":
    main(int(sys.argv[1]))
