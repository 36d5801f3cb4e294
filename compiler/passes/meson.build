compiler_sources += files(
    'pipeline.c',
    'rewrite.c',
    'tidy.c',
)
