"""Runs a JAX function in tvmb and in JAX, and compares every leaf of the results."""

import jax
import numpy as np

import tvmb


def noise(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def jitted(function):
    """XLA compiles much faster without LLVM's optimisations."""
    return jax.jit(
        function,
        compiler_options={
            "xla_backend_optimization_level": 0,
            "xla_cpu_use_fusion_emitters": False,
        },
    )


def assert_same_tree(actual, expected, tolerance=1e-5):
    wanted = jax.tree.leaves_with_path(expected)
    assert jax.tree.structure(actual) == jax.tree.structure(expected)
    for tensor, (path, leaf) in zip(jax.tree.leaves(actual), wanted, strict=True):
        ours, theirs, where = tensor.numpy(), np.asarray(leaf), jax.tree_util.keystr(path)
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), where
        if theirs.dtype.kind in "biu":
            np.testing.assert_array_equal(ours, theirs, where)
        else:
            ours, theirs = ours.astype(np.float64), theirs.astype(np.float64)
            np.testing.assert_allclose(ours, theirs, tolerance, tolerance, err_msg=where)


def machine(source, **options):
    return tvmb.VirtualMachine(tvmb.compile(tvmb.from_stablehlo(source, **options)))


def invoke(vm, *arguments):
    vm.set_input("main", *arguments)
    vm.invoke_stateful("main")
    return vm.get_outputs("main")


def matches_jax(function, *arguments, tolerance=1e-5):
    reference = jitted(function)
    vm = tvmb.VirtualMachine(tvmb.compile(reference.lower(*arguments)))
    assert_same_tree(invoke(vm, *arguments), reference(*arguments), tolerance)


def export(function, axes, *arguments, **options):
    """`axes` gives the symbolic shapes, as for jax.export.symbolic_args_specs."""
    specs = jax.export.symbolic_args_specs(arguments, axes, **options)
    return jax.export.export(jax.jit(function))(*specs)


def matches_jax_at_each_size(function, axes, trials, tolerance=1e-5, **options):
    """Exported once for all the trials, and lowered for the first."""
    reference = jitted(function)
    exported = machine(export(function, axes, *trials[0], **options))
    lowered = machine(reference.lower(*trials[0]))
    for vm, arguments in [(lowered, trials[0]), *((exported, trial) for trial in trials)]:
        assert_same_tree(invoke(vm, *arguments), reference(*arguments), tolerance)


def all_of(functions):
    """One function that gives a dict of all their results, so that XLA compiles once."""
    return lambda *arguments: {name: each(*arguments) for name, each in functions.items()}
