runtime_sources += files(
)
