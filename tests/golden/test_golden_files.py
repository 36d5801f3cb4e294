"""Files that a release wrote still open, whole, and give the answers that they gave then.

Nothing in format1/ is ever changed or made again. Beside each NAME.tvmb, NAME.calls.json holds
calls and their results, and NAME.json is its graph. The results are NumPy's, but for the weights
that compiling rounded: those are what the release gave. A new opcode, op or layout adds files.
"""

import hashlib
import json
import re
import struct
from pathlib import Path

import ml_dtypes  # noqa: F401 (it gives NumPy the name bfloat16)
import numpy as np
import pytest

import tvmb
from support.manual import documented_ops, page, table_column
from support.running import INSTRUCTION_SETS, run_in_new_process

FOLDER = Path(__file__).parent / "format1"
FILES = sorted(FOLDER.glob("*.tvmb"))
GRAPHS = [path.with_suffix(".json") for path in FILES if path.with_suffix(".json").exists()]


def array(stored):
    return np.array(stored["value"]).astype(stored["dtype"]).reshape(stored["shape"])


def assert_same(actual, stored, place):
    expected = array(stored)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), place
    if "float" not in stored["dtype"]:
        np.testing.assert_array_equal(actual, expected, place)
        return
    actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    np.testing.assert_allclose(actual, expected, 0, 1e-5 * abs(expected).max(), err_msg=place)


def assert_answers(executable, path):
    calls = json.loads(path.with_suffix(".calls.json").read_text())
    assert calls
    for call in calls:
        function = call["function"]
        inputs = {name: array(stored) for name, stored in call["inputs"].items()}
        vm = tvmb.VirtualMachine(executable)
        vm.set_callback(lambda *shown: 40 + len(shown))
        vm.set_input(function, **inputs)
        vm.invoke(function)
        for name, stored in call["results"].items():
            actual = inputs[name] if name in inputs else vm.get_output(function, name).numpy()
            assert_same(actual, stored, f"{path.name}: {name} of {function}")


def assert_every_file_answers():
    for path in FILES:
        assert_answers(tvmb.load(path, verify_weights=True), path)


def test_the_files_are_as_they_were_written():
    written = dict(line.split()[::-1] for line in (FOLDER / "SHA256SUMS").read_text().splitlines())
    present = [path for path in FOLDER.iterdir() if path.name != "SHA256SUMS"]
    assert {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in present} == written


@pytest.mark.parametrize("isa", INSTRUCTION_SETS)
def test_compiled_files_give_their_answers(isa):
    run_in_new_process(assert_every_file_answers, TVMB_ISA=isa)


@pytest.mark.parametrize("level", [0, 2])
@pytest.mark.parametrize("path", GRAPHS, ids=lambda path: path.name)
def test_graphs_give_their_answers(path, level):
    assert_answers(tvmb.compile(path, opt_level=level), path)


def test_a_file_keeps_its_signatures_and_metadata():
    executable = tvmb.load(FOLDER / "control.tvmb")
    assert executable.metadata["purpose"] == "every instruction"
    assert executable.functions["cache"].outputs[0].shape == (2, "length + 1", 2)
    assert [x.mutated for x in executable.functions["update"].inputs] == [True, False]

    result = tvmb.VirtualMachine(executable)["nested"](([5, 6], [[1, 2]]), {"c": [3, 3]}, mode=2)
    assert result.sum.numpy().tolist() == [6, 8]
    assert result.inner.difference.numpy().tolist() == [2, 3]
    assert result.inner.nothing is None


def test_tuning_records_still_choose_their_kernel(tmp_path):
    """They name no real CPU, so a copy is given this one's name."""

    def machine(**options):
        vm = tvmb.VirtualMachine(tvmb.load(FOLDER / "product.tvmb"), threads=1, **options)
        vm.set_input("main", np.ones((40, 72), np.float32))
        return vm

    here = tmp_path / "tuning.jsonl"
    machine().tune("main", here, samples=1)
    cpu = json.loads(here.read_text().splitlines()[0])["cpu"]
    here.write_text((FOLDER / "tuning.jsonl").read_text().replace('"Any CPU"', json.dumps(cpu)))
    assert machine(tuning=here).trace("main")[0].implementation == "matmul_portable"
    assert machine().trace("main")[0].implementation != "matmul_portable"


def test_a_file_keeps_its_tuning_records():
    listing = tvmb.load(FOLDER / "product.tvmb").disassemble()
    for line in (FOLDER / "tuning.jsonl").read_text().splitlines():
        assert '"{workload}" on "{cpu}" = "{implementation}"'.format(**json.loads(line)) in listing


# ---- What the files cover, by the manual's tables, which other tests hold to the code's ----


def test_every_opcode_op_and_function_is_in_a_compiled_file():
    listing = "".join(tvmb.load(path).disassemble() for path in FILES)
    opcodes = table_column(page("bytecode.md"), "number", 1)
    assert set(re.findall(r"^ +\d+  (\w+)", listing, re.MULTILINE)) == opcodes
    ops = table_column(page("format.md"), "op", 0)
    assert set(re.findall(r"^kernel k\d+ = (\w+)", listing, re.MULTILINE)) == ops
    programs = " ".join(re.findall(r"=\{(.*?)\}", listing))
    functions = table_column(page("format.md"), "from", 1) - {"input", "constant"}
    assert functions <= set(re.findall(r"\w+", programs))


def stored_forms(path):
    """The layout, stored dtype, bits and kind of header of each constant, as format.md has them."""
    data = path.read_bytes()
    (count,) = struct.unpack_from("<I", data, 12)
    sections = {
        entry[0]: entry[2] for entry in struct.iter_unpack("<IIQQQ", data[32:][: 32 * count])
    }
    at = sections[1]

    def take(fields):
        nonlocal at
        at += struct.calcsize("<" + fields)
        return struct.unpack_from("<" + fields, data, at - struct.calcsize("<" + fields))

    for _ in range(*take("I")):
        _, rank = take("II")
        layout, stored, words = take(f"{rank}qIII")[-3:]
        quantisation = take(f"{words}QQQ")[:words]
        yield (layout, stored, *quantisation[::2]) if layout == 2 else (layout,)


def test_every_weight_layout_is_in_a_compiled_file():
    f16, bf16, i8 = 10, 11, 2
    codes = {(2, i8, bits, header) for bits in (4, 8) for header in (0, 1, 2)}
    forms = {form for path in FILES for form in stored_forms(path)}
    assert forms == {(0,), (1,), (2, f16), (2, bf16), *codes}


def test_every_op_of_the_json_form_is_in_a_graph():
    text = "".join(path.read_text() for path in GRAPHS)
    assert set(re.findall(r'"op": "(\w+)"', text)) == documented_ops() | {"callback"}


# ---- Files from the future ----


def test_a_newer_compiled_file_is_refused_with_both_versions():
    data = bytearray((FOLDER / "product.tvmb").read_bytes())
    data[8] = 77
    with pytest.raises(tvmb.Error, match=r"version 77\b.*\b1\b") as refusal:
        tvmb.load(bytes(data))
    assert refusal.value.code == "unsupported"


def test_a_newer_graph_is_refused_with_both_versions():
    graph = json.loads((FOLDER / "functions.json").read_text()) | {"tvmb": 77, "novelty": True}
    with pytest.raises(tvmb.Error, match=r"version 77\b.*\b1\b") as refusal:
        tvmb.from_json(graph)
    assert refusal.value.code == "unsupported"


def test_a_newer_tuning_file_is_refused_with_both_versions(tmp_path):
    (tmp_path / "tuning.jsonl").write_text('{"version": 77}\n')
    with pytest.raises(tvmb.Error, match=r"version 77\b.*\b1\b") as refusal:
        tvmb.compile(FOLDER / "product.json", tuning=tmp_path / "tuning.jsonl")
    assert refusal.value.code == "unsupported"
