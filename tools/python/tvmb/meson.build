python = import('python').find_installation(pure: false)

package_files = [
    '__init__.py',
    '_batching.py',
    '_calling.py',
    '_compare.py',
    '_compile.py',
    '_convert.py',
    '_core.pyi',
    '_differences.py',
    '_error.py',
    '_executable.py',
    '_jax.py',
    '_jax_text.py',
    '_kernels.py',
    '_module.py',
    '_onnx_subject.py',
    '_passes.py',
    '_paths.py',
    '_pickling.py',
    '_stablehlo.py',
    '_structure.py',
    '_timing.py',
    '_translate.py',
    '_tuning.py',
    'onnx_backend.py',
    'py.typed',
    'ray.py',
]
subdir('torch')
python.install_sources(package_files, subdir: 'tvmb', preserve_path: true)
python.install_sources(public_headers, subdir: 'tvmb/include/tvmb') # for building plug-ins

# What a wrap has put inside the extension asks for its notice to go with it.
foreach name, found : {'jansson': jansson, 'xxhash': libxxhash}
    if found.type_name() == 'internal'
        python.install_sources(subproject(name).get_variable('licence'),
                               subdir: 'tvmb/licences' / name)
    endif
endforeach

# The copies make a package of this build folder, for PYTHONPATH=<build>/tools/python.
# Meson's own copyfile cannot write into a subfolder.
package = [custom_target(
    output: 'copied', capture: true, depend_files: package_files, build_by_default: true,
    command: ['sh', '-c', 'cd "$0" && cp -fp --parents "$@"', meson.current_source_dir(),
              package_files, meson.current_build_dir()])]

# The library's names stay private, so that another copy of it in the process cannot capture them.
if meson.version().version_compare('>= 1.3')
    package += python.extension_module(
        '_core', extension_sources,
        dependencies: compiler_internals,
        link_args: cc.get_supported_link_arguments('-Wl,--exclude-libs,ALL'),
        limited_api: '3.11', subdir: 'tvmb', install: true, install_tag: 'python-runtime')
endif
alias_target('python', package)
