subdir('ir')
subdir('frontends')
subdir('passes')
subdir('codegen')
