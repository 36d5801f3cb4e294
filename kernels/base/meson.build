runtime_sources += files(
    'copy.c',
    'device.c',
    'dtype.c',
    'file.c',
    'machine.c',
    'status.c',
    'thread_pool.c',
    'text.c',
    'view.c',
    'walk.c',
)
