/* Watching the kernel calls of an invoke. */
#include "tools/python/extension.h"

typedef struct watcher {
    PyObject *callback;
    int wants_outputs;
} watcher;

static PyObject *describe_knobs(const tvmb_kernel_run *run)
{
    PyObject *list = PyList_New(0);
    for (int i = 0; list && i < TVMB_MAX_KNOBS; i++) {
        if (run->call->knobs[i])
            append_item(&list, Py_BuildValue("sL", run->implementation->knobs[i].name,
                                             (long long)run->call->knobs[i]));
    }
    return list;
}

static PyObject *copy_outputs(const tvmb_kernel_run *run, int count)
{
    PyObject *list = PyList_New(0);
    for (int i = 0; list && i < count; i++) {
        tvmb_tensor *copy;
        bool copied = succeeded(tvmb_kernel_run_copy(run, run->call->outputs[i], &copy));
        append_item(&list, copied ? tensor_object_adopt(copy, false) : NULL);
    }
    return list;
}

static void report_run(const watcher *self, const tvmb_kernel_run *run)
{
    PyObject *outputs = copy_outputs(run, self->wants_outputs ? run->call->output_count : 0);
    if (!outputs)
        return;
    Py_XDECREF(
        PyObject_CallFunction(self->callback, "(NNNNiNddd)N", decode_text(run->implementation->op),
                              decode_text(run->source), decode_text(run->workload),
                              decode_text(run->implementation->name), run->call->threads,
                              describe_knobs(run), run->seconds, run->flops, run->bytes, outputs));
}

static tvmb_status observe(const tvmb_kernel_run *run, void *self)
{
    PyGILState_STATE lock = PyGILState_Ensure();
    report_run(self, run);
    tvmb_status status = status_of_callback();
    PyGILState_Release(lock);
    return status;
}

static PyObject *machine_watch(PyObject *Py_UNUSED(self), PyObject *arguments)
{
    PyObject *machine;
    const char *function;
    watcher state;
    if (!PyArg_ParseTuple(arguments, "O!sOp", machine_type, &machine, &function, &state.callback,
                          &state.wants_outputs))
        return NULL;
    tvmb_vm *vm = machine_borrow(machine);
    if (!vm)
        return NULL;
    tvmb_vm_set_observer(vm, observe, &state);
    tvmb_status status;
    WITHOUT_GIL(status = tvmb_vm_invoke(vm, function));
    tvmb_vm_set_observer(vm, NULL, NULL);
    machine_give_back(machine);
    return none_or_error(status);
}

PyMethodDef trace_functions[] = {
    {"machine_watch", machine_watch, METH_VARARGS},
    {NULL},
};
