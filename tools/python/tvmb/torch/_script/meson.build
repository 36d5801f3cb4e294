script_files = [
    '__init__.py',
    'aliasing.py',
    'attributes.py',
    'calls.py',
    'containers.py',
    'control.py',
    'decompose.py',
    'forms.py',
    'handlers.py',
    'interpreter.py',
    'lists.py',
    'numbers.py',
    'operators.py',
    'packing.py',
    'program.py',
    'queries.py',
    'signature.py',
    'sizes.py',
    'state.py',
    'views.py',
]
python.install_sources(script_files, subdir: 'tvmb/torch/_script')
foreach name : script_files
    package += import('fs').copyfile(name)
endforeach
