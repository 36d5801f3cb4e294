aten_files = [
    '__init__.py',
    'arithmetic.py',
    'comparisons.py',
    'creation.py',
    'functions.py',
    'gathering.py',
    'indexing.py',
    'joining.py',
    'reductions.py',
    'scalars.py',
    'slices.py',
    'sorting.py',
    'views.py',
]
python.install_sources(aten_files, subdir: 'tvmb/torch/_aten')
foreach name : aten_files
    package += import('fs').copyfile(name)
endforeach
