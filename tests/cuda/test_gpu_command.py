"""The command with `--device cuda`."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

from tools.command_line import ENCODER, compiled, refuse, report, succeed, write_graph
from tools.command_line import in_tmp_path as in_tmp_path

GPU = ("--device", "cuda")


@pytest.fixture
def shares():
    nodes = [
        {"op": "softmax", "inputs": ["x"], "outputs": ["shares"]},
        {"op": "exp", "inputs": ["shares"], "outputs": ["y"]},
    ]
    return compiled(write_graph({"x": ("f32", ["n", 5])}, nodes, ["y"])), "--dim", "n=3"


@pytest.mark.parametrize("flags", [(), ("--no-graphs", "--allow-tf32", "--stop-at-nan")])
def test_run_gives_what_the_cpu_gives(shares, flags):
    succeed("run", *shares, "-o", "cpu")
    succeed("run", *shares, "-o", "gpu", *GPU, *flags)
    np.testing.assert_allclose(np.load("gpu/output_0.npy"), np.load("cpu/output_0.npy"), rtol=1e-6)


def test_bench_profile_and_tune_time_the_gpus_kernels(shares):
    assert report("bench", *shares, *GPU, "-n", 5)["runs"] == 5
    calls = report("profile", *shares, *GPU, "-n", 2)["calls"]
    assert [call["implementation"] for call in calls] == ["softmax_cuda", "map_cuda"]

    succeed("tune", *shares, *GPU, "--samples", 2, "-o", "records")
    records = [json.loads(line) for line in Path("records").read_text().splitlines()]
    assert {record["implementation"] for record in records} == {"softmax_cuda", "map_cuda"}
    for device in ("cpu", "cuda"):
        succeed("run", *shares, "--device", device, "--tuning", "records")


def test_an_encoder_leaves_nothing_to_the_cpu():
    assert report("inspect", compiled(ENCODER), *GPU)["cpu_ops"] == []


def test_the_gpus_kernels_are_available():
    assert {k["available"] for k in report("kernels")["kernels"] if k["device"] == "cuda"} == {True}


@pytest.mark.parametrize(
    ("setting", "complaint"),
    [
        ({"STANDIN_GPUS": "0"}, "there is no CUDA device"),
        ({"STANDIN_CAPABILITY": "75"}, "is sm_75, but tvmb was built for sm_80 and newer"),
    ],
)
def test_a_missing_or_old_gpu_is_explained(standin, shares, setting, complaint):
    assert refuse("run", *shares, *GPU, env=os.environ | setting).endswith(complaint)
