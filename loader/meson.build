runtime_sources += files(
    'assignment.c',
    'container.c',
    'disassembler.c',
    'opcodes.c',
    'reader.c',
    'verifier.c',
    'writer.c',
)
