/* One function of one virtual machine, and the steps of calling it. Each step raises if it fails.
 */
#ifndef TVMB_TOOLS_PYTHON_TARGET_H
#define TVMB_TOOLS_PYTHON_TARGET_H

#include "tools/python/extension.h"

typedef struct machine_object {
    PyObject base;
    PyObject *handle;   /* keeps the executable, and the bytes that it was loaded from */
    PyObject *callings; /* a tvmb._calling.Calling for each function that has a structure */
    const tvmb_executable *executable;
    tvmb_vm *vm;
    double timeout;
    bool busy; /* guarded by the GIL */
} machine_object;

typedef struct target {
    machine_object *machine;
    const char *function; /* owned by the executable */
    PyObject *calling;    /* owned by the machine; NULL if the function has no structure */
} target;

bool target_find(PyObject *self, PyObject *name, target *found);
/* Binds the tuple's items from `first` on. A `whole` call has no others, and gives every input. */
bool target_bind_inputs(target call, PyObject *arguments, Py_ssize_t first, PyObject *keywords,
                        bool whole);
bool target_bind_outputs(target call, PyObject *arguments, Py_ssize_t first, PyObject *keywords);
bool target_invoke(target call);
/* A Tensor, a tuple of them, or whatever the function's structure makes of those. */
PyObject *target_outputs(target call);
PyObject *share_output(tvmb_tensor *output);

#endif
