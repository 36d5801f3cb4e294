torch_files = [
    '__init__.py',
    '_builder.py',
    '_decompositions.py',
    '_exported.py',
    '_expressions.py',
    '_graph.py',
    '_inputs.py',
    '_operands.py',
    '_strides.py',
    '_table.py',
    '_values.py',
]
python.install_sources(torch_files, subdir: 'tvmb/torch')
foreach name : torch_files
    package += import('fs').copyfile(name)
endforeach

subdir('_aten')
