"""Compile a model once to bytecode with symbolic shapes, and run it at any input size.

>>> executable = tvmb.compile("model.onnx")
>>> vm = tvmb.VirtualMachine(executable)
>>> y = vm["main"](x).numpy()
"""

from tvmb import _core
from tvmb._core import Function, Tensor
from tvmb._error import Error
from tvmb._executable import Executable, Parameter, Signature, VirtualMachine, load
from tvmb._module import Module, compile, from_json, from_onnx

__version__ = _core.version

__all__ = [
    "Error",
    "Executable",
    "Function",
    "Module",
    "Parameter",
    "Signature",
    "Tensor",
    "VirtualMachine",
    "compile",
    "from_json",
    "from_onnx",
    "load",
]
