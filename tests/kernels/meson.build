kernel_harness = declare_dependency(
    link_with: static_library('kernel-harness', 'harness.c',
                              dependencies: [runtime_internals, cmocka]),
    dependencies: [runtime_internals, cmocka])

foreach folder, names : {
    'cpu': [
        'map',
        'vector_rows',
    ],
}
    foreach name : names
        test(name, executable('test_' + name, folder / 'test_' + name + '.c',
                              dependencies: kernel_harness),
             suite: 'kernels', timeout: 120)
    endforeach
endforeach
