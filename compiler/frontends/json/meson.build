compiler_sources += files(
    'elements.c',
    'field.c',
    'import.c',
    'read_attributes.c',
    'read_nodes.c',
    'safetensors.c',
    'save.c',
    'scope.c',
)
