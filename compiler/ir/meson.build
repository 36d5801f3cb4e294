compiler_sources += files(
    'compose_arithmetic.c',
    'compose_indexing.c',
    'compose_shapes.c',
    'counted_loop.c',
)
