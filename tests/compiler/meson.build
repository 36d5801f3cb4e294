subdir('frontends/json')
subdir('frontends/onnx')
subdir('frontends/stablehlo')

test('dims', executable('test_dims', 'ir/test_dims.c', dependencies: [compiler_internals, cmocka]))
test('nodes', executable('test_nodes', 'ir/test_nodes.c', dependencies: [compiler_internals, cmocka]))
test('builder', executable('test_builder', 'builder/test_builder.c',
                           dependencies: [compiler_internals, cmocka, allocation_wrappers]))
test('failed-allocations',
     executable('test_failed_allocations', 'test_failed_allocations.c', link_with: json_graphs,
                dependencies: [compiler_internals, allocation_wrappers]))
test('steering', executable('test_steering', 'passes/test_steering.c',
                            dependencies: [compiler_internals, cmocka]))
