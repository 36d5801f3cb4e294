# Linked statically, so that the Python package can install this same file with no library beside it.
tvmb_command = executable('tvmb', files(
    'arguments.c',
    'bench.c',
    'compile.c',
    'inspect.c',
    'kernels.c',
    'main.c',
    'npy.c',
    'passes.c',
    'pytorch.c',
    'random_inputs.c',
    'registry.c',
    'report.c',
    'run.c',
    'runner.c',
    'tensors.c',
    'tune.c',
), dependencies: compiler_internals, install: true)
