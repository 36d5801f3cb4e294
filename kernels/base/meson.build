runtime_sources += files(
    'copy.c',
    'device.c',
    'dtype.c',
    'file.c',
    'machine.c',
    'magic.c',
    'narrow.c',
    'status.c',
    'text.c',
    'thread_pool.c',
    'view.c',
    'walk.c',
)
