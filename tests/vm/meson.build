vm_harness = declare_dependency(
    link_with: static_library('vm-harness', 'harness.c', dependencies: [runtime_internals, cmocka]),
    dependencies: [assembler, test_device, allocation_wrappers, runtime_internals])

foreach name : ['calls', 'instructions', 'interface', 'memory']
    test(name, executable('test_' + name, 'test_' + name + '.c', dependencies: vm_harness),
         suite: 'vm')
endforeach
