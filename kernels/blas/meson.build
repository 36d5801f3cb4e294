# The library is opened at run time, so a build needs nothing of it.
if get_option('openblas').allowed()
    runtime_sources += files('library.c', 'matmul.c')
    runtime_dependencies += declare_dependency(compile_args: '-DTVMB_OPENBLAS')
endif
