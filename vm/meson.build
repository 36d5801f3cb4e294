runtime_sources += files(
    'call.c',
    'executable.c',
    'frame.c',
    'interpreter.c',
    'list.c',
    'pool.c',
    'results.c',
    'signature.c',
    'tensor.c',
    'transfer.c',
    'value.c',
    'vm.c',
)
