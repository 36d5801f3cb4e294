/* What an invoke gives, as `tvmb run` saves, shows and compares it. */
#ifndef TVMB_TOOLS_CLI_RESULTS_H
#define TVMB_TOOLS_CLI_RESULTS_H

#include "tools/cli/runner.h"

/* An output, or an input that the function overwrites. */
typedef struct result {
    const tvmb_parameter *parameter;
    const char *file_name; /* in a folder of results */
    const tvmb_tensor *tensor;
    tvmb_view view;                /* row-major, on the host */
    const char *file;              /* NULL unless it was saved */
    const tvmb_view *expected;     /* row-major; NULL unless --expect gave one */
    struct comparison *comparison; /* with that */
} result;

typedef ARRAY(result) results;

/* ---- References: expect.c ---- */

extern const flag expect_flag, rtol_flag, atol_flag;

/* Comes before the invoke, so that a bad reference costs no time. */
void read_references(invocation *call, results all);

/* ---- Differences: comparison.c ---- */

/* Negative for the default. */
typedef struct tolerance {
    double relative;
    double absolute;
} tolerance;

/* Of a result that has a reference. Returns whether they agree. */
bool compare_result(invocation *call, result *checked, tolerance allowed);
/* A line, or a JSON object. */
void print_comparison(invocation *call, const result *checked);
void print_comparison_json(invocation *call, const result *checked);

#endif
