project('tvmb', 'c',
        version: '0.1.0',
        meson_version: '>= 1.0',
        default_options: ['c_std=c11', 'warning_level=2', 'buildtype=release', 'optimization=2'])

cc = meson.get_compiler('c')
add_project_arguments(
    '-D_POSIX_C_SOURCE=200809L',
    '-DTVMB_VERSION="@0@"'.format(meson.project_version()),
    '-fvisibility=hidden',
    '-ffp-contract=off', # a multiply and an add fuse only where a kernel says so
    '-fno-math-errno',
    '-Wshadow', '-Wvla', '-Wstrict-prototypes', '-Wmissing-prototypes',
    '-Wno-missing-field-initializers',
    language: 'c')

includes = include_directories('.', 'include')
xxhash = dependency('libxxhash').partial_dependency(compile_args: true) # used as a header only
runtime_dependencies = [
    xxhash,
    dependency('threads'),
    cc.find_library('m', required: false),
    cc.find_library('dl', required: false),
]

# Each folder adds to these. A part is a static library with flags of its own.
runtime_sources = []
runtime_parts = []
compiler_sources = []

subdir('kernels')
subdir('loader')
subdir('vm')

# The tests and the command link these cores, whose internal names are all in reach.
runtime_core = static_library('runtime-core', runtime_sources, link_whole: runtime_parts,
                              include_directories: includes, dependencies: runtime_dependencies,
                              pic: true)
runtime_internals = declare_dependency(link_with: runtime_core, include_directories: includes,
                                       dependencies: runtime_dependencies)
products = {'tvmb': {'cores': [runtime_core], 'dependencies': runtime_dependencies}}

if get_option('compiler')
    subdir('compiler')
    compiler_dependencies = [runtime_dependencies, dependency('jansson')]
    compiler_core = static_library('compiler-core', compiler_sources, include_directories: includes,
                                   dependencies: compiler_dependencies, pic: true)
    compiler_internals = declare_dependency(link_with: compiler_core,
                                            dependencies: [runtime_internals, compiler_dependencies])
    products += {'tvmb-compiler': {'cores': [compiler_core, runtime_core],
                                   'dependencies': compiler_dependencies}}
endif

# Hidden names in an archive still collide with a program's own. So a static library is one
# prelinked object, in which they have been made local.
shared_libraries = {}
static_libraries = {}
foreach name, product : products
    prelinked = custom_target(name + '-prelinked.o', input: product['cores'],
                              output: name + '-prelinked.o',
                              command: [cc.cmd_array(), '-r', '-nostdlib', '-o', '@OUTPUT@',
                                        '-Wl,--whole-archive', '@INPUT@', '-Wl,--no-whole-archive'])
    localised = custom_target(name + '.o', input: prelinked, output: name + '.o',
                              command: [find_program('objcopy'), '--localize-hidden', '@INPUT@',
                                        '@OUTPUT@'])
    common = {'dependencies': product['dependencies'], 'install': not get_option('python')}
    static_libraries += {name: static_library(name, localised, kwargs: common)}
    shared_libraries += {name: shared_library(name, link_whole: product['cores'],
                                              version: meson.project_version(), kwargs: common)}
endforeach
tvmb_dep = declare_dependency(link_with: shared_libraries['tvmb'], include_directories: 'include')

if not get_option('python')
    install_subdir('include/tvmb', install_dir: get_option('includedir'))
endif

subdir('tools')

cmocka = dependency('cmocka', required: get_option('tests'))
if cmocka.found()
    subdir('tests')
endif
