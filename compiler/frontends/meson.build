compiler_sources += files('frontend.c', 'outputs.c')

subdir('json')
subdir('onnx')
subdir('stablehlo')
