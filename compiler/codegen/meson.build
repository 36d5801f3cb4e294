compiler_sources += files(
    'arena_plan.c',
    'assembly.c',
    'block_ends.c',
    'calls.c',
    'control.c',
    'image.c',
    'liveness.c',
    'nodes.c',
    'operands.c',
    'placement.c',
    'registers.c',
    'scalars.c',
)
