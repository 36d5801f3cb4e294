/* The program's signals are for its own threads, and a new thread inherits its maker's mask. */
#ifndef TVMB_KERNELS_BASE_SIGNALS_H
#define TVMB_KERNELS_BASE_SIGNALS_H

#include <signal.h>

/* All but faults, which if blocked would kill the process before its crash handler could run. */
static inline void block_signals(sigset_t *before)
{
    static const int faults[] = {SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP};
    sigset_t blocked;
    sigfillset(&blocked);
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++)
        sigdelset(&blocked, faults[i]);
    pthread_sigmask(SIG_SETMASK, &blocked, before);
}

#endif
