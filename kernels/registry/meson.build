runtime_sources += files(
    'builtin.c',
    'registry.c',
    'run_once.c',
)
