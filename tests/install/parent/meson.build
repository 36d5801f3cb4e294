# A user's project, with tvmb in its subprojects folder.
project('parent', 'c')

runtime = dependency('tvmb', fallback: 'tvmb')
custom_target('model.tvmb', input: 'encoder.json', output: 'model.tvmb', build_by_default: true,
                      command: [find_program('tvmb'), 'compile', '@INPUT@', '-o', '@OUTPUT@'])
executable('shared', 'embed.c', dependencies: runtime)
executable('static', 'embed.c', dependencies: dependency('tvmb', static: true))
