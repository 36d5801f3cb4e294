/* Compares a result with its reference, and says where they differ. */
#include "compiler/frontends/json/elements.h"
#include "tools/cli/results.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

typedef struct comparison {
    const char *mismatch; /* "shape" or "dtype", if that kept the elements from being compared */
    int64_t differing;
    int64_t first; /* of those that differ */
    int64_t worst;
    double largest; /* among those that differ, or among all if none does; infinite for a NaN */
} comparison;

/* As tvmb.compare has it: a few roundings of a 16-bit float, or a long sum of wider ones. */
static double default_tolerance(tvmb_dtype dtype)
{
    return dtype == TVMB_BF16 ? 3e-2 : dtype == TVMB_F16 ? 4e-3 : 1e-4;
}

static double real_at(const tvmb_view *view, int64_t index)
{
    return scalar_cast(scalar_load(view->dtype, view->data, index), view->dtype, TVMB_F64).f;
}

/* The absolute part shrinks with the reference, or any two tensors of tiny values would agree. */
static tolerance fill_defaults(tolerance given, const result *checked)
{
    const tvmb_view *expected = checked->expected;
    double usual = fmax(default_tolerance(checked->view.dtype), default_tolerance(expected->dtype));
    double scale = 0;
    for (int64_t i = 0, count = view_element_count(expected); i < count && scale < 1; i++) {
        double value = fabs(real_at(expected, i));
        scale = isfinite(value) ? fmax(scale, fmin(value, 1)) : scale;
    }
    return (tolerance){given.relative < 0 ? usual : given.relative,
                       given.absolute < 0 ? usual * scale : given.absolute};
}

/* 0 for two NaNs and for equal infinities. Integers keep all their bits. */
static double difference_at(const result *checked, int64_t index)
{
    double ours = real_at(&checked->view, index);
    double theirs = real_at(checked->expected, index);
    if (ours != theirs)
        return isnan(ours) && isnan(theirs) ? 0 : fmin(fabs(ours - theirs), INFINITY);
    if (dtype_is_float(checked->view.dtype))
        return 0;
    uint64_t gap =
        (uint64_t)scalar_load(checked->view.dtype, checked->view.data, index).i -
        (uint64_t)scalar_load(checked->expected->dtype, checked->expected->data, index).i;
    return fmin((double)gap, (double)-gap);
}

static comparison compare_elements(const result *checked, tolerance allowed)
{
    comparison found = {0};
    for (int64_t i = 0, count = view_element_count(&checked->view); i < count; i++) {
        double difference = difference_at(checked, i);
        double bound = allowed.absolute + allowed.relative * fabs(real_at(checked->expected, i));
        bool differs = isinf(difference) || difference > bound;
        if (differs && found.differing++ == 0)
            found = (comparison){NULL, 1, i, i, difference};
        if ((differs || !found.differing) && difference > found.largest) {
            found.worst = i;
            found.largest = difference;
        }
    }
    return found;
}

bool compare_result(invocation *call, result *checked, tolerance allowed)
{
    const tvmb_view *ours = &checked->view;
    const tvmb_view *theirs = checked->expected;
    comparison *found = checked->comparison = ARENA_NEW(&call->memory, comparison, 1);
    if (ours->rank != theirs->rank ||
        memcmp(ours->shape, theirs->shape, (size_t)ours->rank * sizeof *ours->shape) != 0)
        found->mismatch = "shape";
    else if (dtype_is_float(ours->dtype) != dtype_is_float(theirs->dtype) ||
             dtype_is_integer(ours->dtype) != dtype_is_integer(theirs->dtype))
        found->mismatch = "dtype";
    else
        *found =
            compare_elements(checked, dtype_is_float(ours->dtype) ? fill_defaults(allowed, checked)
                                                                  : (tolerance){0});
    return !found->mismatch && !found->differing;
}

/* ---- Reports ---- */

static void print_position(text *out, const tvmb_view *view, int64_t index)
{
    int64_t position[TVMB_MAX_RANK] = {0};
    for (int axis = view->rank - 1; axis >= 0; index /= view->shape[axis--])
        position[axis] = index % view->shape[axis];
    text_append_integers(out, position, view->rank);
}

/* `words` go before the position, before each of the two values, and after them. */
static void print_element(text *out, const result *checked, int64_t index,
                          const char *const words[4])
{
    text_append(out, "%s", words[0]);
    print_position(out, &checked->view, index);
    text_append(out, "%s", words[1]);
    element_write(out, checked->view.dtype, checked->view.data, index);
    text_append(out, "%s", words[2]);
    element_write(out, checked->expected->dtype, checked->expected->data, index);
    text_append(out, "%s", words[3]);
}

void print_comparison(invocation *call, const result *checked)
{
    text *out = &call->out;
    const comparison *found = checked->comparison;
    const tvmb_view *expected = checked->expected;
    if (found->mismatch) {
        text_append(out, "  differs in %s: the reference is %s", found->mismatch,
                    tvmb_dtype_name(expected->dtype));
        text_append_integers(out, expected->shape, expected->rank);
        text_append(out, "\n");
    } else if (!found->differing) {
        text_append(out, "  matches the %s reference; the largest difference is %.3g\n",
                    tvmb_dtype_name(expected->dtype), found->largest);
    } else {
        static const char *const words[] = {"at ", ": got ", ", expected ", "\n"};
        text_append(out, "  differs in %" PRId64 " of %" PRId64 " elements\n  first ",
                    found->differing, view_element_count(expected));
        print_element(out, checked, found->first, words);
        text_append(out, "  most, by %.3g, ", found->largest);
        print_element(out, checked, found->worst, words);
    }
}

void print_comparison_json(invocation *call, const result *checked)
{
    static const char *const words[] = {"{\"index\": ", ", \"value\": ", ", \"expected\": ", "}"};
    text *out = &call->out;
    const comparison *found = checked->comparison;
    text_append(out, "{\"matches\": %s, \"dtype\": \"%s\", \"shape\": ",
                found->mismatch || found->differing ? "false" : "true",
                tvmb_dtype_name(checked->expected->dtype));
    text_append_integers(out, checked->expected->shape, checked->expected->rank);
    if (!found->mismatch) {
        text_append(out,
                    ", \"differing\": %" PRId64 ", \"largest_difference\": ", found->differing);
        element_write(out, TVMB_F64, &found->largest, 0);
    }
    if (found->differing) {
        text_append(out, ", \"first\": ");
        print_element(out, checked, found->first, words);
        text_append(out, ", \"worst\": ");
        print_element(out, checked, found->worst, words);
    }
    text_append(out, "}");
}
