runtime_sources += files(
    'copy.c',
    'device.c',
    'dtype.c',
    'file.c',
    'status.c',
    'text.c',
    'view.c',
    'walk.c',
)
