"""Tensors reach `tvmb run` and leave it intact, however they were saved."""

from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from command_line import compiled, succeed, values, write_graph
from command_line import in_tmp_path as in_tmp_path
from safetensors.numpy import load_file, save_file

DTYPES = {
    "bool": np.bool_,
    **{f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"u{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    "bf16": ml_dtypes.bfloat16,
}


def sample(dtype, shape):
    return (
        np.random.default_rng(0)
        .integers(0, 2 if dtype == "bool" else 127, shape)
        .astype(DTYPES[dtype])
    )


def identity_of_each_dtype(rank):
    shape = list("abc"[:rank])
    return compiled(write_graph({dtype: (dtype, shape) for dtype in DTYPES}))


@pytest.mark.parametrize(
    ("shape", "order", "byte_order", "version"),
    [
        ((2, 3, 5), "C", "<", (1, 0)),
        ((2, 3, 5), "F", "<", (2, 0)),
        ((2, 3, 5), "F", ">", (3, 0)),
        ((7,), "C", ">", (1, 0)),
        ((), "C", "<", (1, 0)),
        ((3, 0), "F", "<", (1, 0)),
    ],
)
def test_npy_files_of_every_kind_pass_through(shape, order, byte_order, version):
    flags = []
    for dtype in DTYPES:
        array = np.asarray(sample(dtype, shape), order=order)
        if dtype != "bf16":
            array = array.astype(array.dtype.newbyteorder(byte_order))
        with Path(dtype).open("wb") as file:
            np.lib.format.write_array(file, array, version)
        flags += ["-i", dtype]
    succeed("run", identity_of_each_dtype(len(shape)), *flags, "-o", "out")
    for index, dtype in enumerate(DTYPES):
        expected = np.asarray(sample(dtype, shape), np.float32 if dtype == "bf16" else None)
        np.testing.assert_array_equal(np.load(f"out/output_{index}.npy"), expected, strict=True)


def test_safetensors_files_pass_through():
    arrays = {dtype: sample(dtype, (3, 1)) for dtype in DTYPES}
    save_file(arrays, "in.safetensors", {"made by": "a test"})
    succeed("run", identity_of_each_dtype(2), "-i", "in.safetensors", "-o", "out.safetensors")
    loaded = load_file("out.safetensors")
    assert loaded.keys() == arrays.keys()
    for dtype, array in arrays.items():
        np.testing.assert_array_equal(loaded[dtype], array, strict=True)


def test_inline_arrays_are_typed_by_the_signature():
    inputs = {"a": ("u64", [2]), "b": ("f16", [1, 3]), "c": ("bool", []), "d": ("i8", [])}
    model = compiled(write_graph(inputs))
    given = ['[1, "18446744073709551615"]', '[[1, 0.5, "-inf"]]', "true", "-3"]
    flags = [word for value in given for word in ("-i", value)]
    assert values(model, *flags) == [[1, "18446744073709551615"], [[1, 0.5, "-inf"]], True, -3]


def test_unnamed_inputs_fill_the_gaps_between_named_ones():
    model = compiled(write_graph(dict.fromkeys(["a", "a=b", "c", "d"], ("i64", []))))
    np.save("é 1=2.npy", 3)
    save_file({"anything": np.array(4)}, "lone")
    flags = ["-i", "2", "-i", "é 1=2.npy", "-i", "d=lone", "-i", "a=b=1"]
    assert values(model, *flags) == [2, 1, 3, 4]


def test_made_up_inputs_repeat_and_are_safe_as_indices_and_masks():
    inputs = {
        "ids": ("i64", ["batch", "length"]),
        "mask": ("bool", ["length"]),
        "token_type_ids": ("i32", ["length"]),
        "x": ("f32", ["batch", "width"]),
    }
    model = compiled(write_graph(inputs))
    flags = ["-i", "ids=[[5, 6, 7]]", "--dim", "width=500"]
    ids, mask, types, x = values(model, *flags)
    assert (ids, mask, types) == ([[5, 6, 7]], [True] * 3, [0] * 3)
    assert np.shape(x) == (1, 500)
    assert 0 <= np.min(x) < 0.05 < 0.95 < np.max(x) < 1
    assert values(model, *flags)[3] == x
