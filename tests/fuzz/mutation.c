/* What the changes to every format are made of. */
#include "tests/fuzz/mutation.h"

#include "kernels/base/integer.h"
#include "kernels/base/status.h"

#include <math.h>
#include <string.h>

/* Knuth's MMIX generator. */
size_t random_below(uint64_t *random, size_t count)
{
    *random = *random * 6364136223846793005U + 1442695040888963407U;
    return count ? (*random >> 32) % count : 0;
}

int64_t odd_number(uint64_t *random)
{
    static const int edges[] = {4, 6, 8, 16, 20, 30, 31, 31, 32, 32, 40, 48, 60, 61, 62, 63, 63};
    if (random_below(random, 2))
        return (int64_t)random_below(random, 17) - 3;
    uint64_t edge = UINT64_C(1) << edges[random_below(random, COUNT_OF(edges))];
    edge += random_below(random, 3) - 1;
    return (int64_t)(random_below(random, 4) ? edge : -edge);
}

double odd_float(uint64_t *random)
{
    static const double edges[] = {NAN, INFINITY, -INFINITY, 3e38, -3e38, 1e-40, 1e300, -0.0, 0.5};
    if (random_below(random, 2))
        return (double)odd_number(random);
    return edges[random_below(random, COUNT_OF(edges))];
}

int64_t changed_number(uint64_t *random, int64_t old)
{
    return random_below(random, 3) ? odd_number(random)
                                   : int_add(old, (int64_t)random_below(random, 5) - 2);
}

void splice(mutation *file, size_t start, size_t removed, byte_span part)
{
    uint8_t copy[LONGEST_PART];
    if (part.size > sizeof copy || file->size - removed + part.size > file->capacity)
        return;
    memcpy(copy, part.data, part.size);
    uint8_t *at = file->bytes + start;
    memmove(at + part.size, at + removed, file->size - start - removed);
    memcpy(at, copy, part.size);
    file->size = file->size - removed + part.size;
}

void scramble_part(mutation *file, size_t start, size_t size)
{
    uint8_t part[LONGEST_PART];
    if (size > sizeof part / 2) {
        start += random_below(&file->random, size - sizeof part / 2);
        size = sizeof part / 2;
    }
    memcpy(part, file->bytes + start, size);
    splice(file, start, size, (byte_span){part, file->scramble(part, size, size + size / 2 + 8)});
}

void mutate_numbers(mutation *file)
{
    size_t width = (size_t)2 << random_below(&file->random, 3);
    int64_t number = odd_number(&file->random);
    if (file->size < width || random_below(&file->random, 2))
        scramble_part(file, 0, file->size);
    else
        memcpy(file->bytes + random_below(&file->random, file->size - width + 1), &number, width);
}
