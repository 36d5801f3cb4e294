"""Runs one ONNX node in tvmb and in ONNX Runtime, and compares the two."""

import numpy as np
import onnxruntime
from onnx import helper, numpy_helper

import tvmb


def normal(*shape, dtype=np.float32):
    """Repeatable values that differ from shape to shape."""
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def integers(low, high, *shape, dtype=np.int64):
    return np.random.default_rng(shape).integers(low, high, shape).astype(dtype)


def vector(*values, dtype=np.int64):
    return np.array(values, dtype)


class Node:
    """A node and values for its inputs. Those listed in `weights` are constants."""

    def __init__(self, op, *inputs, outputs=1, weights=(), opset=22, domain="", **attributes):
        self.names = ["" if x is None else f"in{i}" for i, x in enumerate(inputs)]
        self.values = {name: x for name, x in zip(self.names, inputs, strict=True) if name}
        self.weights = [self.names[i] for i in weights if i < len(inputs) and self.names[i]]
        self.feeds = {name: x for name, x in self.values.items() if name not in self.weights}
        slots = range(outputs) if isinstance(outputs, int) else outputs
        names = [f"out{i}" if i in slots else "" for i in range(max(slots) + 1)]
        self.node = helper.make_node(op, self.names, names, domain=domain, **attributes)
        self.opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]

    def model(self, symbolic=False):
        """With `symbolic`, each axis is a symbol of its own, but for short vectors of settings."""

        def port(name, x):
            free = symbolic and (x.ndim > 1 or name == "in0")
            shape = [f"{name}_{axis}" if free else size for axis, size in enumerate(x.shape)]
            dtype = helper.np_dtype_to_tensor_dtype(x.dtype)
            return helper.make_tensor_value_info(name, dtype, shape)

        graph = helper.make_graph(
            [self.node],
            "layer",
            [port(name, x) for name, x in self.feeds.items()],
            [helper.make_empty_tensor_value_info(name) for name in self.node.output if name],
            [numpy_helper.from_array(self.values[name], name) for name in self.weights],
        )
        return helper.make_model(graph, opset_imports=self.opsets, ir_version=10)

    def machine(self, symbolic=False, opt_level=2, threads=2):
        executable = tvmb.compile(self.model(symbolic), opt_level=opt_level)
        return tvmb.VirtualMachine(executable, threads=threads)

    def run(self, machine=None):
        outputs = (machine or self.machine())["main"](**self.feeds)
        return [y.numpy() for y in (outputs if isinstance(outputs, tuple) else [outputs])]

    def run_in_onnxruntime(self):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 4
        session = onnxruntime.InferenceSession(self.model().SerializeToString(), options)
        return session.run(None, self.feeds)

    def check(self, *expected, tolerance=1e-5):
        """Fixed and symbolic sizes, at -O0 and -O2, all give `expected` or else the peer's."""
        expected = expected or self.run_in_onnxruntime()
        for symbolic in (False, True):
            for opt_level in (0, 2):
                outputs = self.run(self.machine(symbolic, opt_level))
                for actual, wanted in zip(outputs, expected, strict=True):
                    assert_close(actual, wanted, tolerance, f"{symbolic=}, {opt_level=}")


def assert_close(actual, wanted, tolerance=1e-5, label=""):
    """Floats agree to `tolerance` of the largest value, and all else exactly."""
    if wanted.dtype.kind != "f":
        np.testing.assert_array_equal(actual, wanted, label, strict=True)
        return
    largest = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
    np.testing.assert_allclose(
        actual, wanted, rtol=0, atol=tolerance * largest, err_msg=label, strict=True
    )
