compiler_sources += files(
    'document.c',
    'elements.c',
    'field.c',
    'import.c',
    'read_attributes.c',
    'read_nodes.c',
    'safetensors.c',
    'save.c',
    'scope.c',
    'write_attributes.c',
    'write_nodes.c',
)
