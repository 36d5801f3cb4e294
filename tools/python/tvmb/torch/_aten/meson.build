aten_files = [
    '__init__.py',
    'scalars.py',
]
python.install_sources(aten_files, subdir: 'tvmb/torch/_aten')
foreach name : aten_files
    package += import('fs').copyfile(name)
endforeach
