"""Files work as people really save them, and one passed by mistake is named for what it is."""

import bz2
import gzip
import io
import json
import lzma
import os
import pickle
import subprocess
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pytest
from command_line import compiled, refuse, succeed, values, write_graph
from command_line import in_tmp_path as in_tmp_path
from onnx import TensorProto, helper, numpy_helper, save
from safetensors.numpy import save as safetensors_bytes

import tvmb

X = np.arange(6, dtype=np.float32).reshape(2, 3)
IDS = np.array([7, 8], np.int64)
MLIR = """// Negates.
module {
  func.func @main(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
    %0 = stablehlo.negate %x : tensor<2x3xf32>
    return %0 : tensor<2x3xf32>
  }
}
"""


def identity():
    return compiled(write_graph({"x": ("f32", ["n", "m"]), "ids": ("i64", ["k"])}))


def saved(save_to, *arguments, **named):
    file = io.BytesIO()
    save_to(file, *arguments, **named)
    return file.getvalue()


def zipped(members, method=zipfile.ZIP_STORED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def written(content, name="file"):
    Path(name).write_bytes(content)
    return name


def negating_onnx():
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [2, 3]) for name in "xy")
    weights = [numpy_helper.from_array(-np.ones((2, 3), np.float32), "w")]
    graph = helper.make_graph([helper.make_node("Mul", ["x", "w"], ["y"])], "g", [x], [y], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)])


def negating(kind):
    if kind == "json":
        written(MLIR.encode(), "source")
        succeed("compile", "source", "--emit", "json", "-o", "source.json")
        return Path("source.json").read_bytes()
    return MLIR.encode() if kind == "mlir" else negating_onnx().SerializeToString()


def assert_negates(model):
    assert values(model, "-i", json.dumps(X.tolist())) == [(-X).tolist()]


# ---- .npz ----


@pytest.mark.parametrize("savez", [np.savez, np.savez_compressed])
def test_npz_arrays_go_by_name_or_by_position(savez):
    model, both = identity(), [X.tolist(), IDS.tolist()]
    savez("named", ids=IDS.astype(">i8"), x=np.asfortranarray(X))
    savez("positional", X, IDS)
    savez("mixed", X, ids=IDS)
    for name in ("named.npz", "positional.npz", "mixed.npz"):
        assert values(model, "-i", name) == both

    savez("more", notes=np.array({}), x=X)
    savez("lone", anything=IDS)
    assert values(model, "-i", "x=more.npz", "-i", "ids=lone.npz") == both
    assert values(compiled("graph.json", "--bind", "x=more.npz"), "-i", "[7, 8]") == both


def test_npz_in_zip64_form_with_a_comment(monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 1)
    np.savez_compressed("wide", x=X, ids=IDS)
    with zipfile.ZipFile("wide.npz", "a") as archive:
        archive.comment = b"for the demo"
    assert b"PK\6\6" in Path("wide.npz").read_bytes()
    assert values(identity(), "-i", "wide.npz") == [X.tolist(), IDS.tolist()]


def test_npz_that_deflates_as_far_as_any_can():
    np.savez_compressed("zeros", x=np.zeros((2000, 2000), np.float32), ids=IDS[:0])
    succeed("run", identity(), "-i", "zeros.npz", "-o", "out")
    np.testing.assert_array_equal(np.load("out/output_0.npy"), np.zeros((2000, 2000)))


@pytest.mark.parametrize("savez", [np.savez, np.savez_compressed])
def test_a_changed_npz_gives_the_same_values_or_is_refused(savez):
    model, whole = identity(), saved(savez, x=X, ids=IDS)
    expected = b"x: f32[2, 3] = [[0, 1, 2], [3, 4, 5]]\nids: i64[2] = [7, 8]\n"
    refusals = 0
    for at in range(0, len(whole), 7):
        written(whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :])
        done = subprocess.run(["tvmb", "run", model, "-i", "file"], capture_output=True)
        refusals += done.returncode == 1
        assert done.returncode == 1 or (done.returncode, done.stdout) == (0, expected)
    assert refusals > 20


# ---- Text, names of files, and pipes ----


@pytest.mark.parametrize("kind", ["json", "mlir"])
def test_text_may_have_a_byte_order_mark_and_crlf_but_not_be_utf16(kind):
    text = negating(kind).decode().replace("\n", "\r\n")
    assert_negates(compiled(written(text.encode("utf-8-sig"))))
    for encoding in ("utf-16", "utf-16-le", "utf-16-be"):
        assert "save it as UTF-8" in refuse("compile", written(text.encode(encoding)), "-o", "out")
    read = tvmb.from_json if kind == "json" else tvmb.from_stablehlo
    assert read("\ufeff" + text) == read(text)


def test_tuning_records_may_have_a_byte_order_mark_and_crlf_but_not_be_utf16():
    record = {"workload": "a workload", "cpu": "a cpu", "implementation": "best", "seconds": 1}
    text = f"\r\n{json.dumps(record)}\r\n\r\n"
    model = compiled(written(MLIR.encode()), "--tuning", written(text.encode("utf-8-sig"), "t"))
    assert 'record "a workload" on "a cpu" = "best"' in succeed("inspect", model)
    assert "UTF-16" in refuse("run", model, "--tuning", written(text.encode("utf-16")))


@pytest.mark.parametrize("kind", ["onnx", "json", "mlir"])
@pytest.mark.parametrize("name", ["MODEL.ONNX", "model", "model.json.txt"])
def test_a_model_is_known_by_its_content(kind, name):
    assert_negates(compiled(written(negating(kind), name)))
    found = tvmb.VirtualMachine(tvmb.compile(name))["main"](X)
    np.testing.assert_array_equal(found, -X)


def test_extensions_that_choose_something_may_be_upper_case():
    flags = ["-i", written(saved(np.save, X), "[1] X.NPY"), "-i", "[7, 8]"]
    succeed("run", identity(), *flags, "-o", "OUT.SAFETENSORS")
    assert values("model.tvmb", "-i", "OUT.SAFETENSORS") == [X.tolist(), IDS.tolist()]
    command = Path(subprocess.check_output(["sh", "-c", "command -v tvmb"], text=True).strip())
    Path("tvmb").symlink_to(command)
    complaint = refuse("compile", written(b"", "M.PT2"), "-o", "m", env={"PATH": "."})
    assert "a .pt2 file needs python3" in complaint


@pytest.mark.parametrize("name", ["my models", "modèle 模型", os.fsdecode(b"mod\xe8le"), "%s\n'\""])
def test_a_path_may_hold_any_bytes(name):
    Path("plain").mkdir()
    save(negating_onnx(), "plain/m", save_as_external_data=True, location="w é", size_threshold=0)
    folder = Path("plain").rename(name)
    source = (folder / "m").rename(folder / name)
    np.save(folder / f"{name}.npy", X)

    succeed("compile", source, "-o", f"{source}.tvmb")
    printed = succeed("run", f"{source}.tvmb", "-i", f"{source}.npy", "-o", folder, "--json")
    assert json.loads(printed)["outputs"][0]["file"].endswith("/output_0.npy")
    np.testing.assert_array_equal(np.load(folder / "output_0.npy"), -X)

    tvmb.from_onnx(source).save(f"{source}.json")
    tvmb.compile(f"{source}.json").save(f"{source}.again")
    found = tvmb.VirtualMachine(tvmb.load(f"{source}.again"))["main"](X)
    np.testing.assert_array_equal(found, -X)
    with pytest.raises(tvmb.Error, match="absent: No such file"):
        tvmb.load(f"{source}.absent")


def test_weights_saved_beside_a_graph_are_found_whatever_it_is_called():
    weights = np.arange(5000, dtype=np.float32)
    module = tvmb.from_json(write_graph({"x": ("f32", [5000])})).bind(x=weights)
    for name in ("é 模.json", os.fsdecode(b"\xe9.json")):
        module.save(name)
        assert tvmb.from_json(name) == module


def test_the_command_reads_models_and_inputs_from_pipes():
    written(gzip.compress(negating("onnx")), "model.gz")
    np.save("x.npy", X)
    np.savez("large.npz", x=np.ones((300, 300), np.float32))
    script = """
        tvmb compile <(gzip -dc model.gz) -o negate.tvmb
        cat x.npy | tvmb run negate.tvmb -i /dev/stdin
        tvmb run model.tvmb -i <(cat large.npz) -i [1]
        tvmb run <(cat model.tvmb)"""
    identity()
    done = subprocess.run(["bash", "-c", script], capture_output=True, text=True, timeout=60)
    assert "[-3, -4, -5]]" in done.stdout
    assert "f32[300, 300] = 1, 1, 1, 1, 1, ... (min 1, mean 1, max 1)" in done.stdout
    assert done.stderr.endswith("it is a pipe, not a regular file\n")


@pytest.mark.parametrize("read", [tvmb.compile, tvmb.load])
def test_the_library_does_not_wait_on_a_pipe(read):
    os.mkfifo("fifo")
    with pytest.raises(tvmb.Error, match="it is a pipe"):
        read("fifo")


# ---- Mistakes ----


def tarred():
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w") as archive:
        archive.addfile(tarfile.TarInfo("model.onnx"))
    return file.getvalue()


STRANGERS = {
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n",
    "HTML": b"\n\n<!DOCTYPE html>\n<html><title>model.onnx at main</title>",
    "gzip": gzip.compress(b"model"),
    "bzip2": bz2.compress(b"model"),
    "xz": lzma.compress(b"model"),
    "zstd": b"\x28\xb5\x2f\xfd\x04\x58",
    "tar archive": tarred(),
    "zip archive": zipped({"model.onnx": b"model"}),
    "torch.": zipped({"checkpoint/data.pkl": pickle.dumps({}, 2)}),
    "PyTorch checkpoint": pickle.dumps(0x1950A86A20F9469CFC6C, 2),
    "pickle": pickle.dumps({}),
    "GGUF": b"GGUF\3\0\0\0",
    "HDF5": b"\x89HDF\r\n\x1a\n",
    "TensorFlow Lite": b"\x1c\0\0\0TFL3",
    "ONNX Runtime": b"\x14\0\0\0ORTM",
    "empty": b"",
}


@pytest.mark.parametrize("words", STRANGERS)
def test_a_stranger_is_named_wherever_it_is_given(words):
    model, file = identity(), written(STRANGERS[words])
    assert words in refuse("compile", file, "-o", "out")
    assert words in refuse("run", file)
    assert words in refuse("run", model, "-i", file)
    for read in (tvmb.compile, tvmb.load):
        with pytest.raises(tvmb.Error, match=words):
            read(file)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (saved(np.save, X), "this is a .npy file"),
        (saved(np.savez, x=X), "this is a .npz file"),
        (safetensors_bytes({"x": X}), "this is a safetensors file"),
        (b"ML\xefR\rStableHLO_v1.0.0", "MLIR bytecode"),
        (MLIR.encode()[:90], "line 4"),
        (b'{"tvmb": 1, "functions": [', "end of file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_compile_names_what_is_no_model(content, words):
    assert words in refuse("compile", written(content), "-o", "out")


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (saved(np.save, {"x": X}), "pickled Python objects"),
        (saved(np.save, ["text"]), "strings ('<U4')"),
        (saved(np.save, X * 1j), "complex numbers"),
        (saved(np.save, np.zeros(1, "M8[s]")), "dates"),
        (saved(np.save, X)[:40], "truncated"),
        (saved(np.savez, x=["text"]), 'array "x": the array holds strings'),
        (saved(np.savez, x=X)[:-30], "truncated"),
        (saved(np.savez), "holds no array"),
        (saved(np.savez, X, IDS, X), "too many inputs"),
        (saved(np.savez, x=X, labels=X), 'unknown input "labels"'),
        (zipped({"x.npy": b"text"}), "no .npy file"),
        (zipped({"x.npy": saved(np.save, X)}, zipfile.ZIP_BZIP2), "other than deflate"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_run_names_what_is_no_input(content, words):
    assert words in refuse("run", identity(), "-i", written(content))


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        ("True", "in lower case"),
        ("[nan]", "as strings"),
        ("['inf']", "double quotes"),
        ("[.5]", "starts with a digit"),
        ("[1, 2,]", "no comma may follow"),
        ("1,2,3", "in brackets"),
        ("[1, # one", "no comments"),
    ],
)
def test_an_array_typed_as_python_is_told_what_json_wants(typed, words):
    assert words in refuse("run", identity(), "-i", typed)


def test_our_own_files_in_the_wrong_place():
    model = identity()
    assert "this is a .tvmb file" in refuse("run", model, "-i", model)
    assert "`tvmb compile` makes one" in refuse("run", "graph.json")
    assert "it is a directory" in refuse("run", ".")
    assert "it is a directory" in refuse("run", model, "-i", ".")
    as_text = Path(model).read_bytes().replace(b"\r\n", b"\n")
    assert "copied as text" in refuse("run", written(as_text))


@pytest.mark.parametrize(
    ("name", "value", "wanted"),
    [("x", X.astype(np.float64), "float32"), ("ids", IDS.astype(np.int32), "int64")],
)
def test_a_wrong_dtype_is_told_how_to_convert(name, value, wanted):
    model, inputs = identity(), {"x": X, "ids": IDS, name: value}
    np.savez("inputs", **inputs)
    advice = f'convert it with .astype("{wanted}")'
    assert advice in refuse("run", model, "-i", "inputs.npz")
    assert "astype" in refuse("compile", "graph.json", "--bind", f"{name}=inputs.npz", "-o", "out")
    with pytest.raises(tvmb.Error) as raised:
        tvmb.VirtualMachine(tvmb.load(model))["main"](**inputs)
    assert advice in str(raised.value)
    with pytest.raises(tvmb.Error, match="astype"):
        tvmb.from_json("graph.json", bind={name: value})
