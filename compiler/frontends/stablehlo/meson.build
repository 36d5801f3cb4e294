compiler_sources += files(
  'operators.c',
)
