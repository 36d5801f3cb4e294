/* The fuzz targets: each reader of files, followed by whatever a program does with what it read.
 * tools/fuzz runs them under libFuzzer. */
#ifndef TVMB_TESTS_FUZZ_TARGETS_H
#define TVMB_TESTS_FUZZ_TARGETS_H

#include "tests/fuzz/mutation.h"

typedef struct fuzz_target {
    const char *name;
    /* Any status is right but TVMB_INTERNAL. The variant chooses what the file does not: the
     * instruction set, the compiler's options, and the inputs. 0 gives the usual ones. */
    tvmb_status (*take)(byte_span content, uint64_t variant);
    /* Changes a file so that its outer layers stay whole. */
    void (*mutate)(mutation *file);
} fuzz_target;

/* Ends with a NULL name. */
extern const fuzz_target fuzz_targets[];

const fuzz_target *find_fuzz_target(const char *name);

#endif
