# A private, static zlib that only inflates.
project('zlib', 'c', version: '1.2.13',
        default_options: ['c_std=gnu11', 'warning_level=0', 'werror=false'])

zlib_dep = declare_dependency(
    link_with: static_library('z', 'adler32.c', 'crc32.c', 'inffast.c', 'inflate.c', 'inftrees.c',
                              'zutil.c', c_args: '-w', gnu_symbol_visibility: 'hidden'),
    include_directories: include_directories('.', is_system: true))
