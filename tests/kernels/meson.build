kernel_harness = declare_dependency(
    link_with: static_library('kernel-harness', 'harness.c',
                              dependencies: [runtime_internals, cmocka]),
    dependencies: [runtime_internals, cmocka])

foreach folder, names : {
    'base': ['dtype', 'file', 'machine', 'text', 'thread_pool', 'view'],
    'ops': ['hostile_calls', 'program', 'rules'],
    'registry': ['registry'],
    'cpu': [
        'attention',
        'conv',
        'map',
        'matmul',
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

test('ops_manual',
     executable('test_manual', 'ops/test_manual.c', dependencies: [runtime_internals, cmocka],
                c_args: '-DMANUAL_PATH="@0@"'.format(meson.project_source_root() / 'docs/ops.md')),
     suite: 'kernels')
