fuzz_library = static_library('fuzz-targets', 'libfuzzer.c', 'mutate_executable.c',
                              'mutate_protobuf.c', 'mutate_text.c', 'mutation.c', 'targets.c',
                              dependencies: numpy_files)

test('fuzz_targets',
     executable('test_targets', 'test_targets.c', link_with: fuzz_library,
                dependencies: [numpy_files, assembler, cmocka]),
     suite: 'fuzz', timeout: 120)

# Only tools/fuzz links this, with clang and the flags that libFuzzer needs.
executable('fuzz', objects: fuzz_library.extract_all_objects(recursive: false),
           dependencies: numpy_files, link_args: '-fsanitize=fuzzer', build_by_default: false)
