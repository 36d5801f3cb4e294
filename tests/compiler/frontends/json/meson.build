json_graphs = static_library('json-graphs', 'graphs.c', dependencies: [compiler_internals, cmocka])

foreach name : ['errors', 'files', 'meaning']
    test('json_' + name,
         executable('test_json_' + name, 'test_json_' + name + '.c', link_with: json_graphs,
                    c_args: '-DMANUAL_PATH="@0@"'.format(meson.project_source_root() / 'docs/json.md'),
                    dependencies: [compiler_internals, cmocka]))
endforeach
