"""tvmb.Tensor shares memory with NumPy and DLPack, in both directions, and keeps it alive."""

import array
import ctypes
import hashlib
import weakref

import ml_dtypes
import numpy as np
import pytest

import tvmb
from support.json_graphs import identity

DTYPES = {"bool": "bool", "f16": "float16", "f32": "float32", "f64": "float64"}
DTYPES |= {
    f"{kind[0]}{bits}": f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)
}


class Producer:
    """Offers an array through DLPack alone."""

    def __init__(self, source):
        self.source = source

    def __dlpack__(self, **options):
        return self.source.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.source.__dlpack_device__()


class OldProducer(Producer):
    def __dlpack__(self, stream=None):
        return self.source.__dlpack__()


WAYS_IN = [np.asarray, Producer, OldProducer, np.ndarray.__dlpack__]
WAYS_OUT = [tvmb.Tensor.numpy, np.asarray, np.from_dlpack, lambda x: np.from_dlpack(OldProducer(x))]


@pytest.mark.parametrize("way_in", WAYS_IN)
@pytest.mark.parametrize("way_out", WAYS_OUT)
@pytest.mark.parametrize("dtype", DTYPES.values())
def test_a_strided_array_crosses_both_ways_without_a_copy(way_in, way_out, dtype):
    source = np.arange(24).astype(dtype).reshape(4, 6).T[::-2, 1:]
    tensor = tvmb.Tensor(way_in(source))
    assert (tensor.dtype, tensor.shape, tensor.device) == (dtype, (3, 3), "cpu")
    result = way_out(tensor)
    assert result.dtype == dtype
    assert (result.ctypes.data, result.strides) == (source.ctypes.data, source.strides)


@pytest.mark.parametrize("way_in", WAYS_IN)
@pytest.mark.parametrize("way_out", [*WAYS_OUT, memoryview, tvmb.Tensor.__dlpack__])
def test_memory_lives_exactly_as_long_as_its_last_user(way_in, way_out):
    source = np.ones(5)
    alive = weakref.ref(source)
    last = way_out(tvmb.Tensor(way_in(source)))
    del source
    assert alive() is not None
    del last
    assert alive() is None


@pytest.mark.parametrize("shape", [(), (0,), (3, 0, 2), (1,) * 12])
@pytest.mark.parametrize("way_in", WAYS_IN)
def test_scalars_and_empty_arrays_keep_their_shapes(shape, way_in):
    assert tvmb.Tensor(way_in(np.zeros(shape))).numpy().shape == shape


@pytest.mark.parametrize("way_in", [np.asarray, Producer])
def test_read_only_memory_stays_read_only(way_in):
    source = np.frombuffer(bytes(8), np.float32)
    tensor = tvmb.Tensor(way_in(source))
    assert not tensor.numpy().flags.writeable
    assert not np.from_dlpack(tensor).flags.writeable
    with pytest.raises(BufferError, match="read-only"):
        tensor.__dlpack__()


@pytest.mark.parametrize("copy", [np.array, lambda x: np.from_dlpack(x, copy=True)])
def test_a_copy_is_made_on_request(copy):
    source = np.arange(6.0)[::2]
    result = copy(tvmb.Tensor(source))
    assert result.tolist() == [0, 2, 4]
    assert not np.shares_memory(result, source)


def test_any_buffer_is_a_tensor():
    assert tvmb.Tensor(array.array("h", [1, -2])).numpy().tolist() == [1, -2]
    assert tvmb.Tensor((ctypes.c_double * 2 * 3)()).shape == (3, 2)
    assert tvmb.Tensor(b"ab").dtype == "uint8"


def test_a_reader_of_plain_bytes_gets_them_only_if_they_are_contiguous():
    source = np.arange(6).reshape(2, 3)
    assert hashlib.sha256(tvmb.Tensor(source)).digest() == hashlib.sha256(source).digest()
    with pytest.raises(BufferError, match="not contiguous"):
        hashlib.sha256(tvmb.Tensor(source.T))


@pytest.mark.parametrize(
    "source",
    [
        np.array([1, 2, 3], ">f4"),
        np.frombuffer(b"\0" + np.array([1, 2, 3], np.float32).tobytes(), np.float32, offset=1),
        np.array([(1, 0), (2, 0), (3, 0)], "f4,u1")["f0"],
    ],
    ids=["big-endian", "misaligned", "odd stride"],
)
def test_an_array_that_kernels_cannot_read_is_copied(source):
    assert identity()["main"](source).numpy().tolist() == [1, 2, 3]


def test_a_misaligned_tensor_crosses_dlpack_as_a_copy():
    elements = np.arange(6, dtype=np.float32)
    source = np.frombuffer(bytearray(b"\0" + elements.tobytes()), np.float32, offset=1)
    for view in (source, source.reshape(2, 3).T[::-1], source[4:5].reshape(())):
        np.testing.assert_array_equal(tvmb.Tensor(view.__dlpack__()).numpy(), view)


@pytest.mark.parametrize(("name", "dtype"), [*DTYPES.items(), ("bf16", ml_dtypes.bfloat16)])
def test_every_dtype_passes_through_a_model(name, dtype):
    source = np.array([0, 1, 100]).astype(dtype)
    result = np.asarray(identity(name)["main"](source))
    assert result.dtype == dtype
    assert result.tobytes() == source.tobytes()


def test_bfloat16_crosses_dlpack():
    tensor = tvmb.Tensor(Producer(tvmb.Tensor(np.array([1.5, -2], ml_dtypes.bfloat16))))
    assert tensor.dtype == "bfloat16"
    assert tensor.numpy().tolist() == [1.5, -2]


@pytest.mark.parametrize(
    "value", [np.zeros(2, complex), Producer(np.zeros(2, complex)), "text", np.zeros((1,) * 13)]
)
def test_what_no_tensor_can_hold_is_refused(value):
    with pytest.raises(tvmb.Error):
        tvmb.Tensor(value)


def test_one_element_converts_to_a_python_number():
    assert int(tvmb.Tensor(np.array([2**62 + 1]))) == 2**62 + 1
    assert float(tvmb.Tensor(0.25)) == 0.25
    assert not tvmb.Tensor(False)
    with pytest.raises(ValueError, match="ambiguous"):
        bool(tvmb.Tensor([1, 2]))
