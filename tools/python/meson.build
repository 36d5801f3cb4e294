if meson.version().version_compare('< 1.3')
    error('The Python extension needs Meson 1.3')
endif
if not get_option('compiler')
    error('The Python extension needs the compiler')
endif

extension_sources = files(
    'builder.c',
    'compilation.c',
    'dlpack.c',
    'element.c',
    'extension.c',
    'kernels.c',
    'machine.c',
    'model.c',
    'signals.c',
    'target.c',
    'tensor.c',
    'trace.c',
    'wrap.c',
)

subdir('tvmb')
