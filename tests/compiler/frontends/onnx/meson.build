test('onnx-damaged-models',
     executable('test-damaged-models', 'test_damaged_models.c',
                dependencies: [compiler_internals, allocation_wrappers]))
test('onnx-operator-table',
     executable('test-operator-table', 'test_operator_table.c',
                dependencies: [compiler_internals, cmocka]),
     args: files(meson.project_source_root() / 'docs/onnx.md'))
