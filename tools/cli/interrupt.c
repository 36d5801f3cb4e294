/* The command's signal handler. */
#include "tools/cli/interrupt.h"

#include "tools/cli/progress.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <unistd.h>

static atomic_int received;
static atomic_bool is_deferred;
static _Atomic(pid_t) running_child;

static void act(void)
{
    int number = received;
    pid_t child = running_child;
    if (!number)
        return;
    if (child)
        kill(child, SIGKILL);
    if (is_deferred) {
        setrlimit(RLIMIT_FSIZE, &(struct rlimit){0, 0});
        return;
    }
    progress_clear();
    signal(number, SIG_DFL);
    raise(number);
    _exit(128 + number); /* a container's first process is immune to that */
}

static void handle(int number)
{
    int saved = errno;
    received = number;
    act();
    errno = saved;
}

void interrupts_install(void)
{
    /* A write past the file size limit then fails like any other, and its temporary is removed. */
    signal(SIGXFSZ, SIG_IGN);

    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        struct sigaction inherited; /* nohup asks for one to be ignored */
        if (sigaction(numbers[i], NULL, &inherited) == 0 && inherited.sa_handler != SIG_IGN)
            sigaction(numbers[i], &(struct sigaction){.sa_handler = handle, .sa_flags = SA_NODEFER},
                      NULL);
    }
}

void interrupts_defer(void)
{
    is_deferred = true;
}

void interrupts_resume(void)
{
    is_deferred = false;
    act();
}

void interrupts_set_child(pid_t child)
{
    running_child = child;
    act();
}
