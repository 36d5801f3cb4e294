"""Runs StableHLO in tvmb, and compares it with the JAX function that it came from."""

import jax
import numpy as np

import tvmb
from support.running import kernel_calls, run

generator = np.random.default_rng(0)


def integers(*shape, dtype=np.int32, low=-4, high=5):
    """Small whole numbers, so ties are common and float arithmetic is exact."""
    return generator.integers(low, high, shape).astype(dtype)


def awkward_floats(*shape):
    choices = np.array([0.0, -0.0, 1, -1, 2.5, -2.5, np.inf, -np.inf, np.nan, -np.nan], np.float32)
    return generator.choice(choices, shape)


def pick(*choices):
    return choices[generator.integers(len(choices))]


def between(low, high, count):
    return tuple(int(n) for n in generator.integers(low, high + 1, count))


def shuffled(count):
    return tuple(int(n) for n in generator.permutation(count))


class Program:
    def __init__(self, text):
        self.executable = tvmb.compile(text.encode())
        self.kernels = kernel_calls(self.executable)
        self.vm = tvmb.VirtualMachine(self.executable)

    def check(self, arguments, expected, tolerance=0):
        results = run(self.vm, *arguments)
        for number, (result, wanted) in enumerate(zip(results, expected, strict=True)):
            np.testing.assert_allclose(
                result, wanted, tolerance, tolerance, err_msg=f"result {number}", strict=True
            )


def check(function, *arguments, tolerance=0):
    """Compares at the arguments' own shapes, and gives the kernels that are called."""
    lowered = jax.jit(function, keep_unused=True).lower(*arguments)
    program = Program(lowered.as_text())
    compiled = lowered.compile({"xla_backend_optimization_level": 0})
    program.check(arguments, jax.tree.leaves(compiled(*arguments)), tolerance)
    return program.kernels


def check_symbolic(function, shapes, *argument_sets, tolerance=0, reference=None):
    """Compiles once for shapes such as "n, 3", and compares on each set of arguments."""
    jitted = jax.jit(function, keep_unused=True)
    specs = jax.export.symbolic_args_specs(argument_sets[0], shapes)
    program = Program(jax.export.export(jitted)(*specs).mlir_module())
    for arguments in argument_sets:
        program.check(arguments, jax.tree.leaves((reference or jitted)(*arguments)), tolerance)
    return program.kernels


def single_op(name, operands, results, attributes="", regions=()):
    """A function of one op in the generic form. Types are written as in "2x?xf32"."""
    takes = [f"tensor<{operand}>" for operand in operands]
    gives = ", ".join(f"tensor<{result}>" for result in results)
    arguments = [f"%in{i}" for i in range(len(operands))]
    values = ", ".join(f"%out{i}" for i in range(len(results)))
    signature = ", ".join(f"{a}: {t}" for a, t in zip(arguments, takes, strict=True))
    bodies = "(" + ", ".join(f"{{{region}}}" for region in regions) + ")" if regions else ""
    return f"""func.func @main({signature}) -> ({gives}) {{
      {values} = "stablehlo.{name}"({", ".join(arguments)}) {bodies} {{{attributes}}}
          : ({", ".join(takes)}) -> ({gives})
      return {values} : {gives}
    }}"""


def binary_region(op, dtype):
    return f"""^bb0(%a: tensor<{dtype}>, %b: tensor<{dtype}>):
      %c = stablehlo.{op} %a, %b : tensor<{dtype}>
      stablehlo.return %c : tensor<{dtype}>"""


def comparing_region(direction, dtype):
    return f"""^bb0(%a: tensor<{dtype}>, %b: tensor<{dtype}>):
      %c = stablehlo.compare {direction}, %a, %b : (tensor<{dtype}>, tensor<{dtype}>) -> tensor<i1>
      stablehlo.return %c : tensor<i1>"""
