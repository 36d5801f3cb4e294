"""The benchmark compares before it times, and reports what it measured."""

import json
import statistics
import subprocess
import sys

import numpy as np
import pytest

import compare


def bench(*arguments):
    command = [sys.executable, compare.__file__, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_json_gives_each_round_the_medians_and_their_ratio():
    result = bench("loop", "--rounds", "3", "--seconds", "0.01", "--json")
    assert result.returncode == 0, result.stderr
    (row,) = json.loads(result.stdout)["rows"]
    ours, theirs = (row["rounds"][engine] for engine in ("tvmb", "onnxruntime"))
    assert len(ours) == len(theirs) == 3
    assert row["ratio"] == statistics.median(theirs) / statistics.median(ours)


def test_the_ratio_is_to_the_fastest_other_engine():
    rounds = {"tvmb": [2.0], "eager": [8.0], "inductor": [5.0]}
    assert compare.Result("row", "title", rounds).summary()["ratio"] == 2.5


def test_an_unknown_row_lists_the_known_ones():
    result = bench("resnet")
    assert result.returncode == 2
    assert "resnet50" in result.stderr


@pytest.mark.parametrize("ours", [[1.0, 2.001], [1.0, np.nan], [[1.0, 2.0]], [1, 2]])
def test_outputs_that_differ_are_not_timed(ours):
    with pytest.raises(compare.MismatchError):
        compare.difference(np.array(ours), np.array([1.0, 2.0]))
