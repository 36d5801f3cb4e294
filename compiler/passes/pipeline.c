/* The passes by name, their usual order, and running a choice of them. */
#include "compiler/passes/passes.h"
#include "kernels/base/spelling.h"

#include <string.h>

typedef struct pass {
    tvmb_pass described;
    void (*run)(ir_module *module);
} pass;

/* clang-format off */
#define PASS(run, name, level, description) {{name, description, TVMB_OPTIMIZE_##level}, run}

static const pass passes[] = {
    PASS(tidy, "tidy", BASIC, "Merges common subexpressions and removes dead code."),
    PASS(simplify_control, "simplify-control", BASIC, "Removes what branches and loops pass on unchanged."),
    PASS(simplify, "simplify", BASIC, "Removes identities and needless broadcasts."),
    PASS(keep_quantized, "keep-quantized", BASIC, "Pools, joins and reshapes quantised tensors as 8-bit codes."),
    PASS(use_integer_products, "use-integer-products", BASIC, "Multiplies and convolves quantised tensors as integers."),
    PASS(undo_widening, "undo-widening", BASIC, "Keeps weights that a model casts or dequantises as narrow as they came."),
    PASS(fold_weights, "fold-weights", BASIC, "Folds large constants, unless they would grow much."),
    PASS(sink_transposes, "sink-transposes", BASIC, "Keeps a convolutional network channels-last."),
    PASS(recognize_activations, "recognize-activations", FULL, "Finds the sigmoid and both forms of GELU."),
    PASS(recognize_norms, "recognize-norms", FULL, "Finds softmax, layer norm and RMS norm."),
    PASS(recognize_attention, "recognize-attention", FULL, "Finds attention, with its scale and mask."),
    PASS(recognize_rotary, "recognize-rotary", FULL, "Finds rotary embedding, and makes it one map."),
    PASS(fold_into_products, "fold-into-products", BASIC, "Folds batch norms, scales and zero padding into weights."),
    PASS(grow_in_loops, "grow-in-loops", BASIC, "Lays out what a loop lengthens so that it grows in place."),
    PASS(grow_caches, "grow-caches", BASIC, "Does the same for an input that is lengthened and returned."),
    PASS(recognize_causal_masks, "recognize-causal-masks", FULL, "Finds the causal part of attention's mask."),
    PASS(hoist_invariants, "hoist-invariants", BASIC, "Moves invariant work out of loops."),
    PASS(lift_over_reshapes, "lift-over-reshapes", FULL, "Brings elementwise work next to the product before it."),
    PASS(combine_parallel_matmul, "combine-parallel-matmul", FULL, "Makes one product of those that share a left operand."),
    PASS(fuse, "fuse", FULL, "Joins elementwise chains into programs, epilogues and prologues."),
    PASS(narrow_weights, "narrow-weights", BASIC, "Stores weights in 16 bits or fewer, if they came so or are asked for so."),
    PASS(use_winograd, "use-winograd", FULL, "Transforms 3x3 convolutions where that is faster."),
    PASS(pack_weights, "pack-weights", BASIC, "Stores weights in the layout that the kernels read."),
    PASS(share_tied_weights, "share-tied-weights", BASIC, "Reads a tied embedding from its product's packed weights."),
};

static const char *const pipeline[] = {
    "tidy",
    "simplify-control",
    "simplify",
    "tidy", /* a sum that two means divide has one user again */
    "keep-quantized",
    "use-integer-products", /* before the weights are dequantised for good */
    "undo-widening",
    "fold-weights",
    "sink-transposes",
    "simplify",
    "tidy",
    "recognize-activations", /* before their constants can be folded into weights */
    "recognize-norms",
    "recognize-attention",
    "recognize-rotary",
    "fold-into-products",
    "grow-in-loops",
    "grow-caches",
    "simplify",
    "recognize-causal-masks",
    "tidy", /* each layer's attention has made the same mask */
    "hoist-invariants", /* before fusion ties invariants to what varies */
    "lift-over-reshapes",
    "combine-parallel-matmul",
    "fuse",
    "narrow-weights", /* first, since Winograd's transform would make them larger */
    "use-winograd",
    "pack-weights",
    "share-tied-weights",
    "tidy",
    NULL,
};
/* clang-format on */

const tvmb_pass *tvmb_compiler_pass(size_t index)
{
    return index < COUNT_OF(passes) ? &passes[index].described : NULL;
}

static const pass *pass_named(ir_module *module, const char *name)
{
    for (size_t i = 0; i < COUNT_OF(passes); i++) {
        if (strcmp(name, passes[i].described.name) == 0)
            return &passes[i];
    }
    misspelling word = {name};
    for (size_t i = 0; i < COUNT_OF(passes); i++)
        misspelling_compare(&word, passes[i].described.name);
    text message = {0};
    text_append(&message, "there is no pass ");
    misspelling_print(&message, &word);
    for (size_t i = 0; i < COUNT_OF(passes); i++)
        text_append(&message, "%s%s", i ? ", " : "; the passes are ", passes[i].described.name);
    arena_throw(&module->memory, text_to_error(&message, TVMB_NOT_FOUND));
}

void optimize(ir_module *module, const tvmb_compile_options *options)
{
    bool disabled[COUNT_OF(passes)] = {0};
    for (const char *const *name = options->disabled_passes; name && *name; name++)
        disabled[pass_named(module, *name) - passes] = true;
    bool takes_all = options->passes || options->optimization == TVMB_OPTIMIZE_DEFAULT;
    tvmb_optimization level = takes_all ? TVMB_OPTIMIZE_FULL : options->optimization;

    /* Passes and code generation alike rely on exact counts of uses. */
    remove_dead_code(module);
    module->options = options;
    bool narrowed = options->weights == TVMB_WEIGHTS_AS_GIVEN;
    for (const char *const *name = options->passes ? options->passes : pipeline; *name; name++) {
        const pass *next = pass_named(module, *name);
        if (next->described.level > level || disabled[next - passes])
            continue;
        next->run(module);
        narrowed |= next->run == narrow_weights;
        if (options->after_pass)
            arena_check(&module->memory, options->after_pass(*name, module, options->state));
    }
    module->options = NULL;
    if (!narrowed)
        arena_throw(&module->memory,
                    status_error(TVMB_INVALID_ARGUMENT,
                                 "narrow weights need the pass narrow-weights, which the "
                                 "optimisation level or the choice of passes leaves out"));
}
