compiler_sources += files('external.c', 'frontend.c', 'outputs.c')

subdir('json')
subdir('onnx')
subdir('stablehlo')
