"""Compile a model once to bytecode with symbolic shapes, and run it at any input size.

>>> executable = tvmb.compile("model.onnx")
>>> vm = tvmb.VirtualMachine(executable)
>>> y = vm["main"](x).numpy()
"""

import importlib
from typing import TYPE_CHECKING

from tvmb import _core
from tvmb._compare import Comparison, compare
from tvmb._compile import compile
from tvmb._core import Function, Tensor
from tvmb._error import Error
from tvmb._executable import Executable, Parameter, Signature, VirtualMachine, load
from tvmb._kernels import Kernel, KernelRun, kernels, load_plugin
from tvmb._module import Module, from_json, from_onnx
from tvmb._passes import Pass, Product, passes
from tvmb._stablehlo import from_stablehlo
from tvmb._timing import Timing
from tvmb._tuning import TuningRecords

__version__ = _core.version

__all__ = [
    "Comparison",
    "Error",
    "Executable",
    "Function",
    "Kernel",
    "KernelRun",
    "Module",
    "Parameter",
    "Pass",
    "Product",
    "Signature",
    "Tensor",
    "Timing",
    "TuningRecords",
    "VirtualMachine",
    "compare",
    "compile",
    "from_json",
    "from_onnx",
    "from_stablehlo",
    "kernels",
    "load",
    "load_plugin",
    "passes",
]

if TYPE_CHECKING:
    from tvmb import onnx_backend as onnx_backend
    from tvmb import ray as ray
    from tvmb import torch as torch
else:

    def __getattr__(name: str) -> object:
        """These modules import their frameworks, so they wait until they are used."""
        if name not in ("onnx_backend", "ray", "torch"):
            raise AttributeError(f"module 'tvmb' has no attribute {name!r}")
        return importlib.import_module(f"tvmb.{name}")
