zlib = dependency('zlib', required: get_option('zlib'))
if zlib.found()
    zlib = declare_dependency(dependencies: zlib, compile_args: '-DTVMB_HAVE_ZLIB')
endif

numpy_files = declare_dependency(
    link_with: static_library('numpy-files', 'npy.c', 'zip.c', dependencies: [compiler_internals, zlib]),
    dependencies: [compiler_internals, zlib])

# Linked statically, so that the Python package can install this same file with no library beside it.
tvmb_command = executable('tvmb', files(
    'arena_size.c',
    'arguments.c',
    'bench.c',
    'comparison.c',
    'compile.c',
    'completion.c',
    'dot.c',
    'expect.c',
    'flow.c',
    'flow_steps.c',
    'given.c',
    'help.c',
    'inspect.c',
    'interrupt.c',
    'kernels.c',
    'main.c',
    'man_page.c',
    'measurement.c',
    'model.c',
    'openblas.c',
    'passes.c',
    'pipe.c',
    'profile.c',
    'progress.c',
    'pytorch.c',
    'random_inputs.c',
    'registry.c',
    'report.c',
    'run.c',
    'runner.c',
    'symbols.c',
    'tensors.c',
    'timing.c',
    'trace.c',
    'tune.c',
    'watch.c',
), dependencies: numpy_files, install: true, install_tag: 'bin')
meson.override_find_program('tvmb', tvmb_command)
