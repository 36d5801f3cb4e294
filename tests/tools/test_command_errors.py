"""Bad input gets one clear line and status 1, wrong usage gets status 2, and no file is harmed."""

import resource
import shlex
import subprocess
from pathlib import Path

import numpy as np
import pytest
from command_line import ENCODER, attempt, compiled, refuse, snapshot, write_graph
from command_line import in_tmp_path as in_tmp_path
from onnx import TensorProto, helper, numpy_helper, save
from safetensors.numpy import save_file

LFS_POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 90000000\n"


def save_onnx(path, nodes, weights=(), **options):
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [4]) for name in "xy")
    graph = helper.make_graph(nodes, "graph", [x], [y], list(weights))
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("example", 1)]
    save(helper.make_model(graph, opset_imports=opsets), path, **options)


def halve(path, name):
    content = Path(path).read_bytes()
    Path(name).write_bytes(content[: len(content) // 2])


@pytest.fixture
def bad_files():
    compiled(write_graph({"x": ("f32", ["n", 2]), "y": ("i64", ["n"])}))
    halve("model.tvmb", "half.tvmb")
    Path("pointer").write_text(LFS_POINTER)
    Path("notes.txt").write_text("These are notes, and no model at all.\n" * 9)
    Path("empty").touch()

    x = np.zeros((50, 2), np.float32)
    np.save("x.npy", x)
    np.save("double.npy", x.astype(np.float64))
    np.save("complex.npy", x.astype(np.complex64))
    np.save("records.npy", np.zeros(2, [("a", "f4")]))
    halve("x.npy", "half.npy")
    save_file({"x": x, "z": x}, "xz.safetensors")
    halve("xz.safetensors", "half.safetensors")

    nodes = [helper.make_node("Add", ["x", "w"], ["y"])]
    weights = [numpy_helper.from_array(np.ones(4, np.float32), "w")]
    save_onnx("whole.onnx", nodes, weights)
    halve("whole.onnx", "half.onnx")
    options = {"save_as_external_data": True, "location": "weights.bin", "size_threshold": 0}
    save_onnx("external.onnx", nodes, weights, **options)
    Path("weights.bin").unlink()

    Path("out").mkdir()
    Path("out/output_0.npy").write_text("precious")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("run model.tvmb -i x.npy", 'missing input "y"'),
        ("run model.tvmb -i z=1", 'unknown input "z"; the inputs are "x", "y"'),
        ("run model.tvmb -i xz.safetensors", 'unknown input "z"'),
        ("run model.tvmb -i y=xz.safetensors", 'no tensor named "y"'),
        ("run model.tvmb -i x=x.npy -i x=x.npy", "given twice"),
        ("run model.tvmb -i x.npy -i [1] -i [2]", "too many inputs"),
        ("run model.tvmb -i double.npy -i [1]", 'holds f64; convert it with .astype("float32")'),
        ("run model.tvmb -i [1,2] -i [1]", 'input "x"'),
        ("run model.tvmb -i [[1,2,3]] -i [1]", 'input "x": axis 1 is 3'),
        ("run model.tvmb -i [[1,2]] -i [1,2]", 'input "y": axis 0 is 2, but "x" set n to 1'),
        ("run model.tvmb -i [[1,2]] -i [0.5]", 'input "y": [0]: expected an integer'),
        ("run model.tvmb -i [[1,2],[3]]", "this array has length 1"),
        ("run model.tvmb -i [[1,2", 'input "x": line 1'),
        ("run model.tvmb -i absent.npy", "absent.npy: No such file"),
        ("run model.tvmb -i half.npy", "half.npy: the .npy file is truncated"),
        ("run model.tvmb -i half.safetensors", "the file is truncated"),
        ("run model.tvmb -i complex.npy", "'<c8'"),
        ("run model.tvmb -i records.npy", "structured"),
        ("run model.tvmb -i pointer", "Git LFS pointer"),
        ("run model.tvmb -i empty", "the file is empty"),
        ("run model.tvmb -i notes.txt", "no .npy, .npz or safetensors file"),
        ("run model.tvmb --random", "add --dim n=SIZE"),
        ("run model.tvmb --dim m=2", 'no dimension "m"; they have n'),
        ("run model.tvmb --dim n=2 -i x.npy", "already 50"),
        ("run model.tvmb --dim n=1 -f decode", 'unknown function "decode"'),
        ("run model.tvmb --dim n=1 -f mian", '(did you mean "main"?)'),
        ("run model.tvmb --dim N=1", '(did you mean "n"?)'),
        ("run model.tvmb -i X=1", '(did you mean "x"?)'),
        ("run model.tvmb --dim n=1 --expect Y=1", 'unknown output "Y" (did you mean "y"?)'),
        ("run model.tvmb --dim n=1 --expect .", "holds no reference"),
        ("run model.tvmb --dim n=1 --expect out", "output_0.npy is no .npy"),
        ("run model.tvmb --dim n=1 --expect x=1 --expect x=2", "two references"),
        ("run model.tvmb --dim n=1 --expect 1 --expect 2 --expect 3", "too many references"),
        ("run model.tvmb --dim n=9999 --memory-limit 1.5K", "the memory limit is 1536 bytes"),
        ("run model.tvmb --dim n=1 --device abacus", "abacus"),
        ("run half.tvmb", "truncated"),
        ("run whole.onnx", "not a .tvmb file"),
        ("run pointer", "Git LFS pointer"),
        ("run absent.tvmb", "absent.tvmb: No such file"),
        ("compile absent.onnx", "absent.onnx: No such file"),
        ("compile out", "directory"),
        ("compile empty", "the file is empty"),
        ("compile half.onnx", "truncated"),
        ("compile notes.txt", "ONNX"),
        ("compile pointer", "Git LFS pointer"),
        ("compile external.onnx", "weights.bin"),
        ("compile half.tvmb", "already compiled"),
        ("compile model.tvmb", "is the model itself"),
        ("compile graph.json --shape z=1", 'no input "z"'),
        ("compile graph.json --shape X=1", '(did you mean "x"?)'),
        ("compile graph.json --shape x=1", "2 axes"),
        ("compile graph.json --bind y=[0.5]", "expected an integer"),
        ("compile graph.json --bind x=double.npy", "f64"),
    ],
)
@pytest.mark.usefixtures("bad_files")
def test_bad_input_is_explained_and_harms_no_file(line, words):
    before = snapshot()
    output = "out" if line.startswith("run") else "model.tvmb"
    assert words in refuse(*shlex.split(line), "-o", output)
    assert snapshot() == before


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("", "no command"),
        ("build", 'unknown command "build"'),
        ("insepct", '(did you mean "inspect"?)'),
        ("--verison", '(did you mean "--version"?)'),
        ("kernels -plugin=a", '(did you mean "--plugin"?)'),
        ("compile a -o b --pass fuze", '(did you mean "fuse"?)'),
        ("compile a -o b --weights fp16", '(did you mean "f16"?)'),
        ("compile a --output b", "--output names a value"),
        ("run a --timeout soon", "needs a number"),
        ("run a --memory-limit 2X", "needs a size"),
        ("run a --memory-limit 0", "needs a size"),
        ("run a --expect b --rtol -1", "not negative"),
        ("run a --atol 1", "need --expect"),
        ("inspect a --dot --json", "cannot share"),
        ("run", "needs a FILE.tvmb"),
        ("run a b", 'unexpected argument "b"'),
        ("run a --thread 2", 'unknown flag "--thread" (did you mean "--threads"?)'),
        ("run a --threads", "--threads needs a value"),
        ("run a --threads 0", "needs an integer from 1"),
        ("run a --json=yes", "takes no value"),
        ("compile a", "needs -o FILE"),
        ("compile a -o b -O3", "from 0 to 2"),
        ("compile a -o b --emit dot", 'not "dot"'),
        ("compile a -o b --shape 1,3", "needs NAME=DIMS"),
    ],
)
def test_wrong_usage_points_to_the_help(line, words):
    complaint = refuse(*line.split(), status=2)
    assert words in complaint
    assert complaint.endswith("--help`)")


def test_unsupported_operators_are_listed_at_once():
    nodes = [
        helper.make_node("Wobble", ["x"], ["a"], "first_node", domain="example"),
        helper.make_node("Twirl", ["a"], ["y"], "second_node", domain="example"),
    ]
    save_onnx("odd.onnx", nodes)
    result = attempt("compile", "odd.onnx", "-o", "odd.tvmb")
    assert result.returncode == 1
    assert all(word in result.stderr for word in ("Wobble", "first_node", "Twirl", "second_node"))


def test_a_write_that_fails_midway_leaves_the_old_file_whole():
    Path("model.tvmb").write_text("precious")
    before = snapshot()

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    complaint = refuse("compile", ENCODER, "-o", "model.tvmb", preexec_fn=limit_file_size)
    assert "cannot write model.tvmb" in complaint
    assert snapshot() == before


def test_a_report_that_cannot_be_written_is_a_failure():
    with Path("/dev/full").open("w") as full:
        result = subprocess.run(["tvmb", "kernels"], stdout=full, stderr=subprocess.PIPE, text=True)
    assert result.returncode == 1
    assert "cannot write the output" in result.stderr


def test_an_override_that_is_repeated_is_told_from_one_that_is_mistyped():
    flags = ["compile", write_graph({"mask": ("i32", ["n"])}), "-o", "x.tvmb", "--shape", "mask=2"]
    assert refuse(*flags, "--bind", "mask=[1, 2]").endswith('input "mask" is overridden twice')
    assert refuse(*flags, "--shape", "musk=2").endswith('no input "musk" (did you mean "mask"?)')
