torch_files = [
    '__init__.py',
    '_builder.py',
    '_decompositions.py',
    '_exported.py',
    '_expose.py',
    '_expressions.py',
    '_fx.py',
    '_graph.py',
    '_guards.py',
    '_inputs.py',
    '_modules.py',
    '_operands.py',
    '_strides.py',
    '_table.py',
    '_trees.py',
    '_values.py',
]
python.install_sources(torch_files, subdir: 'tvmb/torch')
foreach name : torch_files
    package += import('fs').copyfile(name)
endforeach

subdir('_aten')
