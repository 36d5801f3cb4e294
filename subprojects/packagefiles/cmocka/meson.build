# A private cmocka for Linux, with gcc or clang. It is shared, so that tests which wrap malloc do
# not count its allocations.
project('cmocka', 'c', version: '1.1.5',
        default_options: ['c_std=gnu11', 'warning_level=0', 'werror=false'])

flags = ['-w']
foreach feature : ['CLOCK_REALTIME', 'GCC_THREAD_LOCAL_STORAGE', 'INTTYPES_H', 'MALLOC_H',
                   'SIGLONGJMP', 'SIGNAL_H', 'STRINGS_H', 'STRSIGNAL', 'STRUCT_TIMESPEC']
    flags += '-DHAVE_' + feature
endforeach

headers = include_directories('include', is_system: true)
cmocka_dep = declare_dependency(
    link_with: shared_library('cmocka', 'src/cmocka.c', c_args: flags, include_directories: headers),
    include_directories: headers)
