# Only OpenBLAS's header is used here. The library is opened at run time.
openblas = dependency('openblas', required: get_option('openblas'))
if openblas.found()
    runtime_parts += static_library('blas', 'library.c', 'matmul.c', include_directories: includes,
                                    dependencies: openblas.partial_dependency(compile_args: true),
                                    pic: true)
    runtime_dependencies += declare_dependency(compile_args: '-DTVMB_OPENBLAS')
endif
