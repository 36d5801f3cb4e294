runtime_sources += files(
    'builtin.c',
    'choice.c',
    'custom_op.c',
    'plugin.c',
    'registry.c',
    'run_once.c',
    'tuning.c',
)
