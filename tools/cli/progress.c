/* Draws the line of progress over itself. Like the terminal, it belongs to the whole process. */
#include "tools/cli/progress.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static const char erase_line[] = "\r\033[K";
static volatile sig_atomic_t is_drawn;

/* A job in the background would draw over the prompt. */
static bool has_terminal(void)
{
    pid_t foreground = tcgetpgrp(STDERR_FILENO);
    return isatty(STDERR_FILENO) && (foreground <= 0 || foreground == getpgrp());
}

void progress_say(const char *format, ...)
{
    if (!has_terminal())
        return;
    char line[72]; /* one that wrapped could not be erased */
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    is_drawn = true;
    fprintf(stderr, "%s%s", erase_line, line);
}

void progress_bar(const char *activity, double done)
{
    static const char full[] = "########################################";
    static int shown = -1;
    int percent = (int)(100 * done);
    int width = (int)strlen(full);
    if (percent != shown)
        progress_say("%s [%-*.*s] %3d%%", activity, width, percent * width / 100, full, percent);
    shown = percent;
}

void progress_clear(void)
{
    if (is_drawn && write(STDERR_FILENO, erase_line, sizeof erase_line - 1) > 0)
        is_drawn = false;
}
