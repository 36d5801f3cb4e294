/* Finding the inputs that have defaults. It sorts, so that no file takes quadratic time to load. */
#include "loader/defaults.h"

#include "kernels/base/status.h"

#include <stdlib.h>
#include <string.h>

static const char suffix[] = ".defaults";

typedef struct input_name {
    const char *function; /* of which only `length` characters count */
    size_t length;
    const char *input;
} input_name;

/* The length of the name of the function that this one gives defaults for, or -1. */
static ptrdiff_t served_length(const image_function *function)
{
    ptrdiff_t length = (ptrdiff_t)strlen(function->name) - (ptrdiff_t)strlen(suffix);
    return length >= 0 && strcmp(function->name + length, suffix) == 0 ? length : -1;
}

const image_function *image_find_defaults(const image *content, const image_function *function)
{
    size_t length = strlen(function->name);
    for (uint32_t i = 0; i < content->function_count; i++) {
        const image_function *other = &content->functions[i];
        if (served_length(other) == (ptrdiff_t)length &&
            memcmp(other->name, function->name, length) == 0)
            return other;
    }
    return NULL;
}

static int compare_names(const void *left, const void *right)
{
    const input_name *a = left;
    const input_name *b = right;
    if (a->length != b->length)
        return a->length < b->length ? -1 : 1;
    int order = a->function == b->function ? 0 : memcmp(a->function, b->function, a->length);
    return order ? order : strcmp(a->input, b->input);
}

/* Counts the defaults, and lists them unless `names` is NULL. */
static size_t list_defaults(const image *content, input_name *names)
{
    size_t count = 0;
    for (uint32_t i = 0; i < content->function_count; i++) {
        const image_function *giver = &content->functions[i];
        ptrdiff_t length = served_length(giver);
        for (uint32_t j = 0; length >= 0 && j < giver->output_count; j++, count++) {
            if (names)
                names[count] = (input_name){giver->name, (size_t)length, giver->outputs[j].name};
        }
    }
    return count;
}

tvmb_status image_mark_defaults(image *content)
{
    size_t count = list_defaults(content, NULL);
    if (count == 0)
        return NULL;
    input_name *names = calloc(count, sizeof *names);
    if (!names)
        return status_out_of_memory();
    qsort(names, list_defaults(content, names), sizeof *names, compare_names);

    for (uint32_t i = 0; i < content->function_count; i++) {
        const image_function *function = &content->functions[i];
        input_name wanted = {function->name, strlen(function->name)};
        for (uint32_t j = 0; j < function->input_count; j++) {
            tvmb_parameter *input = (tvmb_parameter *)&function->inputs[j];
            wanted.input = input->name;
            input->has_default =
                !input->mutated && bsearch(&wanted, names, count, sizeof *names, compare_names);
        }
    }
    free(names);
    return NULL;
}
