# Only the header, which holds the code under XXH_INLINE_ALL.
project('xxhash', version: '0.8.1')

xxhash_dep = declare_dependency(include_directories: include_directories('.', is_system: true))
licence = files('LICENSE')
