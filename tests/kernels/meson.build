# The AVX-512 kernels, built over SIMDe so that they are also tested where there is only AVX2.
emulation = declare_dependency()
if 'avx512' in vector_flags and cc.has_header('simde/x86/avx512.h')
    emulation = declare_dependency(
        compile_args: '-DEMULATES_AVX512',
        link_with: static_library(
            'vector-emulated', vector_sources, include_directories: includes,
            c_args: [avx2_flags, '-Wno-psabi', '-include', 'tests/kernels/emulated_avx512.h'],
            override_options: ['optimization=1']))
endif

kernel_harness = declare_dependency(
    link_with: static_library('kernel-harness', 'harness.c',
                              dependencies: [emulation, seeds, runtime_internals, cmocka]),
    dependencies: [runtime_internals, cmocka])

foreach folder, names : {
    'base': ['dtype', 'file', 'machine', 'spelling', 'text', 'view'],
    'ops': ['hostile_calls', 'program', 'rules'],
    'registry': ['registry'],
    'cpu': [
        'attention',
        'conv',
        'integer',
        'map',
        'matmul',
        'narrow_weights',
        'portable_axes',
        'portable_movement',
        'portable_products',
        'simd_math',
        'special',
        'vector_rows',
    ],
}
    foreach name : names
        test(name, executable('test_' + name, folder / 'test_' + name + '.c',
                              dependencies: [kernel_harness, allocation_wrappers]),
             suite: 'kernels', timeout: 120)
    endforeach
endforeach

# Without the harness, which ThreadSanitizer's build would otherwise have to make.
test('thread_pool',
     executable('test_thread_pool', 'base/test_thread_pool.c', dependencies: [runtime_internals, cmocka]),
     suite: 'kernels', timeout: 120)

test('ops_manual',
     executable('test_manual', 'ops/test_manual.c', dependencies: [runtime_internals, cmocka],
                c_args: '-DMANUAL_PATH="@0@"'.format(meson.project_source_root() / 'docs/ops.md')),
     suite: 'kernels')
