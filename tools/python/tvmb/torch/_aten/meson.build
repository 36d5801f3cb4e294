aten_files = [
    '__init__.py',
    'arithmetic.py',
    'attention.py',
    'comparisons.py',
    'convolution.py',
    'creation.py',
    'functions.py',
    'gathering.py',
    'indexing.py',
    'joining.py',
    'normalization.py',
    'pooling.py',
    'products.py',
    'random.py',
    'reductions.py',
    'scalars.py',
    'slices.py',
    'sorting.py',
    'special.py',
    'views.py',
    'windows.py',
]
python.install_sources(aten_files, subdir: 'tvmb/torch/_aten')
foreach name : aten_files
    package += import('fs').copyfile(name)
endforeach
