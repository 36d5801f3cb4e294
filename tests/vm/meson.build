vm_harness = declare_dependency(
    link_with: static_library('vm-harness', 'harness.c', dependencies: [runtime_internals, cmocka]),
    dependencies: [assembler, test_device, allocation_wrappers, runtime_internals])

vm_tests = {}
foreach name : ['calls', 'dlpack', 'hostile_programs', 'instructions', 'interface', 'memory']
    vm_tests += {name: executable('test_' + name, 'test_' + name + '.c', dependencies: vm_harness)}
    test(name, vm_tests[name], suite: 'vm')
endforeach

if get_option('compiler')
    graph_harness = declare_dependency(
        link_with: static_library('graph-harness', 'graphs.c', dependencies: [runtime_internals, cmocka]),
        compile_args: '-DSANITIZED=@0@'.format(get_option('b_sanitize') != 'none'),
        dependencies: [vm_harness, compiler_internals])
    foreach name : ['long_lived', 'real_time', 'stopping']
        test(name,
             executable('test_' + name, 'test_' + name + '.c', dependencies: graph_harness,
                        link_args: name == 'real_time' ? '-Wl,--wrap=pthread_mutex_lock' : []),
             args: files('loops.json', '../tools/encoder.json'), suite: 'vm', timeout: 120)
    endforeach
    vm_tests += {'compiled': executable('test_compiled', 'test_compiled.c',
                                        dependencies: graph_harness)}
    test('compiled', vm_tests['compiled'], suite: 'vm', timeout: 120)
    test('strategies',
         executable('test_strategies', 'test_strategies.c', dependencies: graph_harness),
         suite: 'vm', timeout: 120)
    foreach name, arguments : {'threads': [], 'processes': shared_libraries['tvmb']}
        test(name, executable('test_' + name, 'test_' + name + '.c', 'shared_model.c',
                              dependencies: [compiler_internals, cmocka]),
             args: arguments, suite: 'vm', timeout: 120)
    endforeach
    test('steady_state',
         executable('test_steady_state', 'test_steady_state.c',
                    dependencies: [allocation_wrappers, compiler_internals, cmocka]),
         args: files('../tools/encoder.json'), suite: 'vm')
endif

test('static_link',
     executable('test_static_link', 'test_static_link.c', link_with: static_libraries['tvmb'],
                include_directories: includes, dependencies: cmocka),
     suite: 'vm')

foreach name, library : shared_libraries
    headers = files('../../include/tvmb/runtime.h', '../../include/tvmb/kernel.h')
    if name == 'tvmb-compiler'
        headers += files('../../include/tvmb/compiler.h')
    endif
    foreach kind, built : {'shared': library, 'static': static_libraries[name]}
        test('exports_of_@0@_@1@'.format(kind, name), find_program('check_exports.sh'),
             args: [find_program('nm').full_path(), built, headers], suite: 'vm')
    endforeach
endforeach

if not has_cuda and get_option('b_sanitize') == 'none' and get_option('optimization') == '2'
    test('size', find_program('check_size.sh'),
         args: [find_program('strip').full_path(), shared_libraries['tvmb'], '2000000'], suite: 'vm')
endif

if is_variable('on_standin')
    on_gpu = {'depends': standin_libraries, 'suite': 'cuda', 'timeout': 120}
    gpu_harness = static_library('gpu-harness', 'gpu_harness.c', dependencies: [runtime_internals, cmocka])
    foreach name : ['gpu', 'gpu_order']
        test(name, executable('test_' + name, 'test_' + name + '.c', link_with: gpu_harness,
                              dependencies: [vm_harness, cuda_headers]),
             env: on_standin, kwargs: on_gpu)
    endforeach
    on_first_gpu = on_standin
    on_first_gpu.set('TVMB_TEST_DEVICE', 'cuda:0')
    foreach name : ['instructions', 'interface'] + (get_option('compiler') ? ['compiled'] : [])
        test('gpu_' + name, vm_tests[name], env: on_first_gpu, kwargs: on_gpu)
    endforeach
endif
