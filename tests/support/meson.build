allocation_wrappers = declare_dependency(
    link_whole: static_library('allocation-wrappers', 'allocations.c',
                               include_directories: includes, dependencies: cmocka),
    link_args: '-Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=posix_memalign,--wrap=free',
    dependencies: [cmocka, dependency('threads')])

test_device = declare_dependency(
    link_with: static_library('test-device', 'test_device.c', dependencies: runtime_internals))

seeds = declare_dependency(
    link_with: static_library('seeds', 'seeds.c', dependencies: [runtime_internals, cmocka]))

assembler = declare_dependency(
    link_with: static_library('assembler', 'assembler.c',
                              dependencies: [seeds, runtime_internals, cmocka]))
