/* Ctrl-C, SIGTERM and SIGHUP. Each ends the command by that same signal, with nothing left behind.
 */
#ifndef TVMB_TOOLS_CLI_INTERRUPT_H
#define TVMB_TOOLS_CLI_INTERRUPT_H

#include <sys/types.h>

void interrupts_install(void);

/* These go round work that has temporary files. An interrupt between them makes every further write
 * to a file fail, so that the work cleans up as it does for a full disk, and then takes effect. */
void interrupts_defer(void);
void interrupts_resume(void);
/* Names a child process for an interrupt to kill, or with 0 none. */
void interrupts_set_child(pid_t child);

#endif
