runtime_sources += files(
    'evaluate.c',
    'fold.c',
    'map.c',
    'mapping.c',
    'portable/assemble.c',
    'portable/elementwise.c',
    'portable/gather.c',
    'portable/lines.c',
    'portable/loops.c',
    'portable/pool.c',
    'portable/products.c',
    'portable/rows.c',
    'portable/slices.c',
    'portable/table.c',
    'reduce.c',
    'tasks.c',
    'wide.c',
)

subdir('vector')
