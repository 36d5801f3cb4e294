"""ONNX models written in ONNX's text syntax, and run at both ends of optimisation."""

import numpy as np
import onnx
import onnx.parser
import pytest

import tvmb
import tvmb.onnx_backend
from support.running import reference_session

LEVELS = (0, 2)


def parse(graph, opset=18):
    """`graph` starts at the graph's inputs, and functions of the domain "local" may follow it."""
    header = f'<ir_version: 10, opset_import: ["": {opset}, "local": 1]>'
    return onnx.parser.parse_model(f"{header} model {graph}")


def f32(values):
    return np.asarray(values, np.float32)


def i64(values):
    return np.asarray(values, np.int64)


def noise(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def assert_same(actual, expected, rtol=1e-5, atol=1e-6):
    """Shapes and dtypes must be equal, and so must integers."""
    assert len(actual) == len(expected)
    for got, wanted in zip(actual, map(np.asarray, expected), strict=True):
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
        if wanted.dtype.kind in "biu":
            np.testing.assert_array_equal(got, wanted)
        else:
            np.testing.assert_allclose(got.astype(float), wanted.astype(float), rtol, atol)


class Model:
    """A model compiled once at each level, so that later calls also show reuse at other shapes."""

    def __init__(self, graph, opset=18):
        self.proto = graph if isinstance(graph, onnx.ModelProto) else parse(graph, opset)
        self.levels = [tvmb.onnx_backend.prepare(self.proto, opt_level=level) for level in LEVELS]

    def gives(self, inputs, *expected, **tolerances):
        for level in self.levels:
            assert_same(level.run(inputs), expected, **tolerances)

    def matches_onnx_runtime(self, *inputs, **tolerances):
        session = reference_session(self.proto)
        names = [declared.name for declared in session.get_inputs()]
        expected = session.run(None, dict(zip(names, inputs, strict=True)))
        self.gives(inputs, *expected, **tolerances)

    def fails(self, inputs, words):
        for level in self.levels:
            with pytest.raises(tvmb.Error, match=words):
                level.run(inputs)


def assert_refused(model, code, words):
    with pytest.raises(tvmb.Error, match=words) as caught:
        tvmb.from_onnx(model)
    assert caught.value.code == code
