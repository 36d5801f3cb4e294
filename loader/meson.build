runtime_sources += files(
    'assignment.c',
    'container.c',
    'defaults.c',
    'disassembler.c',
    'opcodes.c',
    'reader.c',
    'verifier.c',
    'writer.c',
)
