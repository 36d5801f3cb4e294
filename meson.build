project('tvmb', 'c',
        version: '0.1.0',
        meson_version: '>= 1.0',
        default_options: ['c_std=c11', 'warning_level=2', 'optimization=2', 'debug=false'])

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
libxxhash = dependency('libxxhash', version: '>= 0.8')
xxhash = libxxhash.partial_dependency(compile_args: true, includes: true) # used as a header only
system_libraries = [
    dependency('threads'),
    cc.find_library('m', required: false),
    cc.find_library('dl', required: false),
]
runtime_dependencies = [xxhash, system_libraries]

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
products = {
    'tvmb': {
        'description': 'Runs models that have been compiled to .tvmb files',
        'cores': [runtime_core],
        'needs': system_libraries,
    },
}
public_headers = files('include/tvmb/kernel.h', 'include/tvmb/runtime.h')

if get_option('compiler')
    subdir('compiler')
    jansson = dependency('jansson')
    compiler_dependencies = [runtime_dependencies, jansson]
    compiler_core = static_library('compiler-core', compiler_sources, include_directories: includes,
                                   dependencies: compiler_dependencies, pic: true)
    compiler_internals = declare_dependency(link_with: compiler_core,
                                            dependencies: [runtime_internals, compiler_dependencies])

    # The jansson of a wrap is not installed, so it goes inside.
    wrapped = jansson.type_name() == 'internal'
    products += {
        'tvmb-compiler': {
            'description': 'Compiles ONNX, StableHLO and JSON models, and runs them',
            'cores': [compiler_core, runtime_core,
                      wrapped ? subproject('jansson').get_variable('jansson_lib') : []],
            'needs': [system_libraries, wrapped ? [] : jansson],
        },
    }
    public_headers += files('include/tvmb/compiler.h')
endif
install_headers(public_headers, subdir: 'tvmb')

# Hidden names in an archive still collide with a program's own. So a static library is one
# prelinked object, in which they have been made local. That needs machine code, even under LTO.
prelink = [cc.cmd_array(), '-r', '-nostdlib']
if cc.get_id() == 'gcc'
    prelink += '-flinker-output=nolto-rel'
elif get_option('b_lto')
    prelink += '-flto'
endif
objcopy = find_program('objcopy')
shared_libraries = {}
static_libraries = {}
foreach name, product : products
    prelinked = custom_target(name + '-prelinked.o', input: product['cores'],
                              output: name + '-prelinked.o',
                              command: [prelink, '-o', '@OUTPUT@',
                                        '-Wl,--whole-archive', '@INPUT@', '-Wl,--no-whole-archive'])
    localised = custom_target(name + '.o', input: prelinked, output: name + '.o',
                              command: [objcopy, '--localize-hidden', '@INPUT@', '@OUTPUT@'])
    common = {'dependencies': product['needs'], 'install': true}
    static = static_library(name, localised, kwargs: common)
    shared = shared_library(name, link_whole: product['cores'], version: meson.project_version(),
                            kwargs: common)
    static_libraries += {name: static}
    shared_libraries += {name: shared}
    import('pkgconfig').generate(shared, description: product['description'],
                                 libraries_private: product['needs'])

    # A parent project's dependency() gets the first of these, unless it says `static:`.
    foreach is_static : get_option('default_library') == 'static' ? [true, false] : [false, true]
        meson.override_dependency(name, declare_dependency(link_with: is_static ? static : shared,
                                                           include_directories: 'include'),
                                  static: is_static)
    endforeach
endforeach
tvmb_dep = dependency('tvmb', static: false)

subdir('tools')

cmocka = dependency('cmocka', required: get_option('tests').disable_auto_if(meson.is_subproject()))
if cmocka.found()
    subdir('tests')
endif
