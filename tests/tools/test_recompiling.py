"""Compiling over a file that another process has mapped and is running."""

import numpy as np
from command_line import compiled, write_graph
from command_line import in_tmp_path as in_tmp_path

import tvmb


def compile_table(table):
    nodes = [
        {"op": "constant", "dtype": "i32", "value": table.tolist(), "outputs": ["table"]},
        {"op": "take", "inputs": ["table", "i"], "axis": 0, "outputs": ["y"]},
    ]
    return compiled(write_graph({"i": ("i64", [])}, nodes, ["y"]))


def test_a_running_model_keeps_its_weights_and_a_new_load_has_the_new_ones():
    running = tvmb.VirtualMachine(tvmb.load(compile_table(np.arange(50_000))))["main"]
    assert running(1).numpy() == 1
    shorter = compile_table(-np.arange(100))
    assert [running(i).numpy() for i in (1, 49_999)] == [1, 49_999]
    assert tvmb.VirtualMachine(tvmb.load(shorter))["main"](1).numpy() == -1
