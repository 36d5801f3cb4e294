# Each of these is compiled once per instruction set: see ../simd.h.
vector_sources = files(
    'arg_reduce.c',
    'attention.c',
    'attention_step.c',
    'conv.c',
    'depthwise.c',
    'dots.c',
    'elementwise.c',
    'few_rows.c',
    'finish.c',
    'half.c',
    'half_loops.c',
    'integer_product.c',
    'integer_rows.c',
    'integer_tile.c',
    'loops.c',
    'map_codes.c',
    'matmul.c',
    'matrix.c',
    'normalise.c',
    'partition.c',
    'pool.c',
    'product.c',
    'sliding.c',
    'sweep.c',
    'table.c',
    'thin_groups.c',
    'tile.c',
    'widen.c',
    'winograd.c',
)

vector_flags = {'simd128': []}
if host_machine.cpu_family() == 'x86_64'
    avx2_flags = ['-mavx2', '-mfma', '-mf16c', '-mprfchw']
    vector_flags += {
        'avx2': ['-DSIMD_AVX2', avx2_flags],
        'avx512': ['-DSIMD_AVX512', avx2_flags, '-mavx512f', '-mavx512vl', '-mavx512bw',
                   '-mavx512dq'],
    }
elif host_machine.cpu_family() == 'aarch64'
    vector_flags += {'neon': ['-DSIMD_NEON']}
endif

foreach name, flags : vector_flags
    runtime_parts += static_library('vector-' + name, vector_sources, c_args: flags,
                                    include_directories: includes, pic: true)
endforeach
