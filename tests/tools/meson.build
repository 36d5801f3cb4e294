# The C example, linked as a user would link it, runs a stand-in that has MiniLM's signature.
embed_example = executable('embed', meson.project_source_root() / 'docs/examples/embed.c',
                           dependencies: tvmb_dep)
test('c_example', find_program('check_example.sh'),
     args: [tvmb_command, embed_example, files('encoder.json')])
