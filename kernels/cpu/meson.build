runtime_sources += files(
)

subdir('vector')
