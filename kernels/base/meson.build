runtime_sources += files(
    'status.c',
)
