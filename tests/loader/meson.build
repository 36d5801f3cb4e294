loader_tests = {
    'format': [],
    'mutations': [],
    'reference_pages': [meson.project_source_root() / 'docs'],
    'verifier': [],
}
foreach name, arguments : loader_tests
    test(name,
         executable('test_' + name, 'test_' + name + '.c',
                    dependencies: [assembler, allocation_wrappers, runtime_internals]),
         args: arguments, suite: 'loader', timeout: 120)
endforeach
