test('stablehlo-damaged-text',
     executable('test-damaged-text', 'test_damaged_text.c',
                dependencies: [compiler_internals, allocation_wrappers]))
test('stablehlo-op-table',
     executable('test-op-table', 'test_op_table.c', dependencies: [compiler_internals, cmocka]),
     args: files(meson.project_source_root() / 'docs/stablehlo.md'))
