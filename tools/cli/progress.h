/* A line on standard error that says how far long work has come, if that is a terminal. */
#ifndef TVMB_TOOLS_CLI_PROGRESS_H
#define TVMB_TOOLS_CLI_PROGRESS_H

#include "kernels/base/status.h"

PRINTF_LIKE(1) void progress_say(const char *format, ...);
/* `done` is from 0 to 1. It draws only when the percentage changes, so a timed loop may call it. */
void progress_bar(const char *activity, double done);
/* Safe in a signal handler. */
void progress_clear(void);

#endif
