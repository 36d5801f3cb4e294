/* libFuzzer's entry points. The argument --target=NAME, which libFuzzer ignores, picks the target.
 */
#include "kernels/base/hash.h"
#include "tests/fuzz/targets.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* NOLINTBEGIN(readability-identifier-naming, bugprone-reserved-identifier) */
size_t LLVMFuzzerMutate(uint8_t *bytes, size_t size, size_t capacity);
int LLVMFuzzerInitialize(const int *count, char ***arguments);
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t capacity, unsigned seed);
size_t LLVMFuzzerCustomCrossOver(const uint8_t *bytes, size_t size, const uint8_t *donor,
                                 size_t donor_size, uint8_t *result, size_t capacity,
                                 unsigned seed);
TVMB_API const char *__asan_default_options(void);
TVMB_API const char *__ubsan_default_options(void);

static const fuzz_target *target;

/* A file may ask for any amount of memory, and must then cope with being refused. */
const char *__asan_default_options(void)
{
    return "allocator_may_return_null=1:max_allocation_size_mb=64:quarantine_size_mb=32:"
           "malloc_context_size=8";
}

const char *__ubsan_default_options(void)
{
    return "print_stacktrace=1";
}

int LLVMFuzzerInitialize(const int *count, char ***arguments)
{
    static const char flag[] = "--target=";
    for (int i = 1; i < *count; i++) {
        if (strncmp((*arguments)[i], flag, strlen(flag)) == 0)
            target = find_fuzz_target((*arguments)[i] + strlen(flag));
    }
    if (target)
        return 0;
    for (const fuzz_target *known = fuzz_targets; known->name; known++)
        fprintf(stderr, "%s%s\n", flag, known->name);
    exit(2);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    tvmb_status status = target->take((byte_span){bytes, size}, XXH3_64bits(bytes, size));
    if (tvmb_status_code(status) == TVMB_INTERNAL) {
        fprintf(stderr, "internal error: %s\n", tvmb_status_message(status));
        abort();
    }
    tvmb_status_free(status);
    return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t capacity, unsigned seed)
{
    mutation file = {bytes, size, capacity, seed, LLVMFuzzerMutate};
    if (size > capacity || random_below(&file.random, 16) == 0)
        return LLVMFuzzerMutate(bytes, size, capacity);
    target->mutate(&file);
    return file.size;
}

size_t LLVMFuzzerCustomCrossOver(const uint8_t *bytes, size_t size, const uint8_t *donor,
                                 size_t donor_size, uint8_t *result, size_t capacity, unsigned seed)
{
    if (size > capacity)
        return 0;
    mutation file = {memcpy(result, bytes, size), size, capacity, seed, LLVMFuzzerMutate,
                     {donor, donor_size}};
    target->mutate(&file);
    return file.size;
}
/* NOLINTEND(readability-identifier-naming, bugprone-reserved-identifier) */
