"""Executables, tensors and errors in pickles."""

import copy
import gc
import mmap
import pickle

import ml_dtypes
import numpy as np
import pytest

import tvmb
from support.json_graphs import graph, node, tensor

X = np.ones(4096, np.float32)


def adding(amount):
    weights = node("constant", [], "w", dtype="f32", value=[amount + i for i in range(len(X))])
    model = graph([tensor("x", shape=X.shape)], [weights, node("add", ["x", "w"], "y")], ["y"])
    return tvmb.compile(tvmb.from_json(model))


def amount_of(executable):
    [amount] = set(tvmb.VirtualMachine(executable)["main"](X).numpy() - X - np.arange(len(X)))
    return amount


@pytest.fixture
def path(tmp_path):
    adding(1).save(tmp_path / "model.tvmb")
    return tmp_path / "model.tvmb"


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_a_compiled_executable_pickles_by_value(protocol):
    assert amount_of(pickle.loads(pickle.dumps(adding(3), protocol))) == 3


def test_the_bytes_of_an_executable_are_its_file(path):
    assert bytes(adding(1)) == bytes(tvmb.load(path)) == path.read_bytes()


def test_a_loaded_executable_pickles_by_its_whole_path(path, monkeypatch):
    monkeypatch.chdir(path.parent)
    executable = tvmb.load(path.name)
    monkeypatch.chdir("/")
    pickled = pickle.dumps(executable)
    assert len(pickled) < X.nbytes / 10
    assert amount_of(pickle.loads(pickled)) == 1
    assert pickle.dumps(pickle.loads(pickled)) == pickled


def test_a_file_that_has_changed_since_pickling_is_noticed(path):
    pickled = pickle.dumps(tvmb.load(path))
    adding(1).save(path)
    assert amount_of(pickle.loads(pickled)) == 1
    adding(2).save(path)
    with pytest.raises(tvmb.Error, match=r"model\.tvmb has changed since it was pickled"):
        pickle.loads(pickled)
    path.unlink()
    with pytest.raises(tvmb.Error, match=r"model\.tvmb"):
        pickle.loads(pickled)


@pytest.mark.parametrize("change", [lambda path: path.unlink(), lambda path: adding(2).save(path)])
def test_an_executable_whose_file_has_changed_pickles_by_value(path, change):
    executable = tvmb.load(path)
    change(path)
    assert amount_of(pickle.loads(pickle.dumps(executable))) == 1


@pytest.mark.parametrize(("offset", "in_place"), [(64, True), (8, False)])
def test_an_aligned_out_of_band_buffer_is_used_in_place(offset, in_place):
    buffers = []
    pickled = pickle.dumps(adding(5), 5, buffer_callback=buffers.append)
    gc.collect()
    [content] = (buffer.raw() for buffer in buffers)
    assert len(pickled) < 200
    memory = mmap.mmap(-1, offset + len(content))
    memory[offset:] = content
    executable = pickle.loads(pickled, buffers=[memoryview(memory)[offset:]])
    if in_place:
        with pytest.raises(BufferError):
            memory.close()
    else:
        memory.close()
    assert amount_of(executable) == 5


def test_a_copy_shares_the_executable():
    executable = adding(1)
    assert copy.copy(executable) is executable
    assert copy.deepcopy([executable])[0] is executable


@pytest.mark.parametrize("dtype", [np.bool_, np.int64, np.float32, ml_dtypes.bfloat16])
@pytest.mark.parametrize("shape", [(), (0, 2), (2, 3)])
def test_a_tensor_pickles(dtype, shape):
    array = np.arange(np.prod(shape)).reshape(shape).astype(dtype).T
    copied = pickle.loads(pickle.dumps(tvmb.Tensor(array), 5))
    assert isinstance(copied, tvmb.Tensor)
    np.testing.assert_array_equal(copied.numpy(), array, strict=True)


def test_an_error_keeps_its_code_in_a_pickle():
    with pytest.raises(tvmb.Error) as caught:
        tvmb.load("absent.tvmb")
    copied = pickle.loads(pickle.dumps(caught.value))
    assert (type(copied), str(copied), copied.code) == (tvmb.Error, str(caught.value), "not_found")
