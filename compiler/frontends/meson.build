subdir('json')
subdir('onnx')
