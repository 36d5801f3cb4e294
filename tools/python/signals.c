/* Running Python's signal handlers during a long call, so that Ctrl-C stops it. Python runs them on
 * its main thread only, and other threads must not wait for the GIL to learn that. */
#include "tools/python/extension.h"

#include <pthread.h>

static pthread_t main_thread;
static bool knows_main_thread;

static void become_main_thread(void)
{
    main_thread = pthread_self();
    knows_main_thread = true;
}

static int become_main_thread_soon(void *Py_UNUSED(unused))
{
    become_main_thread();
    return 0;
}

/* Any thread may import us, but pending calls run on the main one. */
bool find_main_thread(void)
{
    if (pthread_atfork(NULL, NULL, become_main_thread) == 0 &&
        Py_AddPendingCall(become_main_thread_soon, NULL) == 0)
        return true;
    return PyErr_NoMemory();
}

bool on_main_thread(void)
{
    return knows_main_thread && pthread_equal(pthread_self(), main_thread);
}

tvmb_status run_signal_handlers(void)
{
    PyGILState_STATE lock = PyGILState_Ensure();
    if (!PyErr_Occurred())
        PyErr_CheckSignals();
    tvmb_status status = status_of_callback();
    PyGILState_Release(lock);
    return status;
}
