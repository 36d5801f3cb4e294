/* What `bench` and `profile` share: how long to go on, and how to show what was timed. */
#ifndef TVMB_TOOLS_CLI_TIMING_H
#define TVMB_TOOLS_CLI_TIMING_H

#include "tools/cli/runner.h"

extern const flag runs_flag;

/* 0 if the flag was not given. */
size_t requested_runs(invocation *call);
/* Whether to go on, after `done` runs that took `seconds` in all. It shows the progress. */
bool wants_another_run(size_t requested, size_t done, double seconds);
void sort_seconds(double *seconds, size_t count);

/* As in "12.3 ms". */
const char *duration(invocation *call, double seconds);
/* A line such as "main(x: f32[2, 3])". */
void print_invoke(invocation *call, const runner *function);
/* The members "function" and "inputs" of a JSON object. */
void print_invoke_json(invocation *call, const runner *function);

#endif
