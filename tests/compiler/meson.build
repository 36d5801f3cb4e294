subdir('frontends/json')
subdir('frontends/onnx')

test('dims', executable('test_dims', 'ir/test_dims.c', dependencies: [compiler_internals, cmocka]))
