compiler_sources += files(
    'arena_plan.c',
    'assembly.c',
    'calls.c',
    'coalesce.c',
    'control.c',
    'image.c',
    'liveness.c',
    'nodes.c',
    'operands.c',
    'placement.c',
    'registers.c',
    'scalars.c',
)
