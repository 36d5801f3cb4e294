subdir('ir')
subdir('builder')
subdir('frontends')
subdir('passes')
subdir('codegen')

compiler_sources += files('api.c', 'combine.c', 'tuning_file.c')
