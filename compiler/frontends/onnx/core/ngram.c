/* TfIdfVectorizer, which counts the n-grams of a pool in rows of integer tokens. */
#include "compiler/frontends/onnx/lowering.h"

/* Each pair of a length and a skip is built as its own nodes. */
enum {
    MAX_SKIP = 64,
    MAX_LENGTH = 16,
};

/* How often each n-gram [k, length] occurs in each row [rows, tokens], its tokens `gap` apart. */
static ir_value *count_matches(ir_builder *b, ir_value *rows, ir_value *ngrams, dim gap)
{
    dim length = ngrams->shape[1];
    dim places = dim_max(b->dims, dim_subtract(b->dims, rows->shape[1], (length - 1) * gap), 0);
    ir_value *matches = NULL;
    for (dim i = 0; i < length; i++) {
        ir_value *tokens = ir_unsqueeze(b, ir_slice(b, rows, 1, i * gap, places, 1), LIST(2));
        ir_value *same = ir_binary(b, FN_EQUAL, tokens, ir_index(b, ngrams, 1, i));
        matches = matches ? ir_binary(b, FN_AND, matches, same) : same;
    }
    return ir_squeeze(b, ir_reduce(b, REDUCE_SUM, ir_cast(b, matches, TVMB_F32), LIST(1)), LIST(1));
}

static ir_value *count_with_skips(ir_builder *b, const onnx_call *call, ir_value *rows,
                                  ir_value *ngrams)
{
    int64_t length = ngrams->shape[1];
    if (length < onnx_required_int(call, "min_gram_length") ||
        length > onnx_required_int(call, "max_gram_length"))
        return ir_full(b, TVMB_F32, LIST(rows->shape[0], ngrams->shape[0]), 0);
    int64_t skips = length > 1 ? onnx_required_int(call, "max_skip_count") : 0;
    if (skips > MAX_SKIP || length > MAX_LENGTH)
        ir_fail(b, TVMB_UNSUPPORTED, "the n-grams are too long, or skip too far");
    ir_value *counts = count_matches(b, rows, ngrams, 1);
    for (int64_t skip = 1; skip <= skips; skip++)
        counts = ir_add(b, counts, count_matches(b, rows, ngrams, skip + 1));
    return counts;
}

/* [rows, n-grams], in the pool's order: first those of length 1, then 2, and so on. */
static ir_value *count_pool(ir_builder *b, const onnx_call *call, ir_value *rows)
{
    ir_value *pool = onnx_ints_as_tensor(call, "pool_int64s");
    if (!pool)
        ir_fail(b, TVMB_UNSUPPORTED, "the element type string is not supported");
    int lengths = 0;
    const int64_t *starts = onnx_ints(call, "ngram_counts", &lengths);
    if (lengths == 0)
        ir_fail(b, TVMB_INVALID_MODEL, "attribute \"ngram_counts\" is missing");
    ir_value **counts = ARENA_NEW(b->memory, ir_value *, (size_t)lengths);
    for (int i = 0; i < lengths; i++) {
        int64_t end = i + 1 < lengths ? starts[i + 1] : pool->shape[0];
        if (starts[i] < 0 || starts[i] > end || end > pool->shape[0])
            ir_fail(b, TVMB_INVALID_MODEL, "attribute \"ngram_counts\" does not divide the pool");
        ir_value *tokens = ir_slice(b, pool, 0, starts[i], end - starts[i], 1);
        ir_value *ngrams = ir_reshape(b, tokens, LIST(tokens->shape[0] / (i + 1), i + 1));
        counts[i] = count_with_skips(b, call, rows, ngrams);
    }
    return ir_concat(b, counts, lengths, 1);
}

static dim output_width(ir_builder *b, const onnx_call *call)
{
    int count = 0;
    const int64_t *places = onnx_ints(call, "ngram_indexes", &count);
    dim width = 0;
    for (int i = 0; i < count; i++) {
        if (places[i] < 0 || places[i] >= DIM_ANY_SIZE.high)
            ir_fail(b, TVMB_INVALID_MODEL, "attribute \"ngram_indexes\" is out of range");
        width = dim_max(b->dims, width, places[i] + 1);
    }
    if (width == 0)
        ir_fail(b, TVMB_INVALID_MODEL, "attribute \"ngram_indexes\" is missing");
    return width;
}

static void lower_tf_idf(ir_builder *b, onnx_call *call)
{
    enum {
        TF,
        IDF
    };
    static const char *const modes[] = {[TF] = "TF", [IDF] = "IDF", "TFIDF", NULL};
    ir_value *x = ir_cast(b, onnx_input(call, 0), TVMB_I64);
    ir_value *rows = ir_flatten(b, x, 0, x->rank - 1);
    ir_value *counts = count_pool(b, call, rows);
    int mode = onnx_choice(call, "mode", modes);
    if (mode == IDF)
        counts = ir_binary_number(b, FN_MINIMUM, counts, 1);
    ir_value *weights = onnx_floats_as_tensor(call, "weights");
    if (mode != TF && weights)
        counts = ir_multiply(b, counts, weights);

    ir_value *y = ir_full(b, TVMB_F32, LIST(rows->shape[0], output_width(b, call)), 0);
    ir_value *places = onnx_ints_as_tensor(call, "ngram_indexes");
    ir_update update = {ir_broadcast_to(b, places, ir_shape_of(counts)), counts, FN_ADD};
    y = ir_put_along(b, y, &update, 1);
    dim_list shape = ir_shape_of(x);
    shape.at[x->rank - 1] = y->shape[1];
    onnx_set_output(call, 0, ir_reshape(b, y, shape));
}

const onnx_operator onnx_ngram_operators[] = {
    {"TfIdfVectorizer", 9, lower_tf_idf, .limits = "strings"},
    {0},
};
