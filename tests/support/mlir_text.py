"""Writes small StableHLO programs, and runs them."""

import numpy as np

import tvmb

ELEMENT_TYPES = {"b": "i", "i": "i", "u": "ui", "f": "f", "V": "bf"}


def type_of(array, dynamic=False):
    """The MLIR type of an array, with `?` for each size if `dynamic`."""
    array = np.asarray(array)
    bits = 1 if array.dtype == bool else 8 * array.itemsize
    sizes = "".join("?x" if dynamic else f"{size}x" for size in array.shape)
    return f"tensor<{sizes}{ELEMENT_TYPES[array.dtype.kind]}{bits}>"


def run_text(text, *inputs, opt_level=2, function="main"):
    """The outputs, always as a list of arrays."""
    vm = tvmb.VirtualMachine(tvmb.compile(text.encode(), opt_level=opt_level), threads=1)
    outputs = vm[function](*inputs)
    return [tensor.numpy() for tensor in (outputs if isinstance(outputs, tuple) else [outputs])]


def run_op(op, inputs, result, attributes=""):
    """One op in the generic form, whose result has the type of the array `result`."""
    names = ", ".join(f"%x{i}" for i in range(len(inputs)))
    arguments = ", ".join(f"%x{i}: {type_of(x)}" for i, x in enumerate(inputs))
    signature = f"({', '.join(map(type_of, inputs))}) -> {type_of(result)}"
    text = f"""func.func @main({arguments}) -> {type_of(result)} {{
      %y = "{op}"({names}) {{{attributes}}} : {signature}
      return %y : {type_of(result)}
    }}"""
    return run_text(text, *inputs)[0]
