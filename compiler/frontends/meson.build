compiler_sources += files('frontend.c')

subdir('json')
subdir('onnx')
subdir('stablehlo')
