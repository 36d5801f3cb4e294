compiler_sources += files(
    'handles.c',
    'nodes.c',
    'regions.c',
    'signature.c',
)
