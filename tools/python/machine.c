/* The virtual machine, and `vm["main"]`. This is the path of every call, so it is all in C. */
#include "tools/python/target.h"

PyTypeObject *machine_type;
PyTypeObject *function_type;

static void heed_signals(void *vm)
{
    tvmb_status raised = run_signal_handlers();
    if (raised)
        tvmb_vm_cancel(vm);
    tvmb_status_free(raised);
}

/* Any step may let another thread run, since dropping an array can run Python code. So a method
 * holds the machine from its first use of the VM to its last. */
static bool acquire(machine_object *machine)
{
    if (machine->busy) {
        raise_error(TVMB_INVALID_STATE, "this VirtualMachine is in use by another call; "
                                        "give each thread its own, on the same Executable");
        return false;
    }
    machine->busy = true;
    tvmb_vm_set_heartbeat(machine->vm, on_main_thread() ? heed_signals : NULL, machine->vm);
    return true;
}

static PyObject *release(machine_object *machine, PyObject *result)
{
    machine->busy = false;
    return result;
}

tvmb_vm *machine_borrow(PyObject *machine)
{
    return acquire((machine_object *)machine) ? ((machine_object *)machine)->vm : NULL;
}

void machine_give_back(PyObject *machine)
{
    release((machine_object *)machine, NULL);
}

/* ---- vm["main"] ---- */

typedef struct function_object {
    PyObject base;
    target call; /* holds a reference to the machine */
} function_object;

static PyObject *function_call(PyObject *self, PyObject *arguments, PyObject *keywords)
{
    target call = ((function_object *)self)->call;
    if (!acquire(call.machine))
        return NULL;
    bool ran = target_bind_inputs(call, arguments, 0, keywords, true) && target_invoke(call);
    return release(call.machine, ran ? target_outputs(call) : NULL);
}

static PyObject *function_repr(PyObject *self)
{
    const char *name = ((function_object *)self)->call.function;
    return escape_text(PyUnicode_FromFormat("<tvmb.Function \"%s\">", name));
}

static void function_dealloc(PyObject *self)
{
    Py_DECREF(&((function_object *)self)->call.machine->base);
    free_instance(self);
}

static PyType_Slot function_slots[] = {
    {Py_tp_doc, "Sets every input of one function, invokes it and returns its outputs."},
    {Py_tp_call, function_call},
    {Py_tp_repr, function_repr},
    {Py_tp_dealloc, function_dealloc},
    {0},
};

PyType_Spec function_spec = {"tvmb.Function", sizeof(function_object), 0,
                             Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE |
                                 Py_TPFLAGS_DISALLOW_INSTANTIATION,
                             function_slots};

/* ---- The machine ---- */

/* The subclass keeps the calls of save_function. Any other name leaves the exception as it is. */
static PyObject *find_saved_call(PyObject *self, PyObject *name)
{
    if (!PyUnicode_Check(name))
        return NULL;
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    PyObject *call = PyObject_CallMethod(self, "_saved_call", "(O)", name);
    if (call == Py_None) {
        Py_DECREF(call);
        PyErr_Restore(type, error, traceback);
        return NULL;
    }
    Py_XDECREF(type);
    Py_XDECREF(error);
    Py_XDECREF(traceback);
    return call;
}

static PyObject *machine_subscript(PyObject *self, PyObject *name)
{
    target call;
    if (!target_find(self, name, &call))
        return find_saved_call(self, name);
    function_object *function = PyObject_New(function_object, function_type);
    if (!function)
        return NULL;
    Py_INCREF(self);
    function->call = call;
    return &function->base;
}

static PyObject *set_side(PyObject *self, bool is_output, PyObject *arguments, PyObject *keywords)
{
    target call;
    PyObject *name = PyTuple_Size(arguments) ? PyTuple_GetItem(arguments, 0) : Py_None;
    if (!target_find(self, name, &call) || !acquire(call.machine))
        return NULL;
    bool bound = is_output ? target_bind_outputs(call, arguments, 1, keywords)
                           : target_bind_inputs(call, arguments, 1, keywords, false);
    return release(call.machine, bound ? Py_NewRef(Py_None) : NULL);
}

static PyObject *machine_set_input(PyObject *self, PyObject *arguments, PyObject *keywords)
{
    return set_side(self, false, arguments, keywords);
}

static PyObject *machine_set_output(PyObject *self, PyObject *arguments, PyObject *keywords)
{
    return set_side(self, true, arguments, keywords);
}

static PyObject *machine_invoke(PyObject *self, PyObject *name)
{
    target call;
    if (!target_find(self, name, &call) || !acquire(call.machine))
        return NULL;
    return release(call.machine, target_invoke(call) ? Py_NewRef(Py_None) : NULL);
}

static PyObject *machine_get_outputs(PyObject *self, PyObject *name)
{
    target call;
    if (!target_find(self, name, &call) || !acquire(call.machine))
        return NULL;
    return release(call.machine, target_outputs(call));
}

static PyObject *machine_get_output(PyObject *self, PyObject *arguments)
{
    PyObject *function;
    const char *name;
    target call;
    if (!PyArg_ParseTuple(arguments, "Os:get_output", &function, &name) ||
        !target_find(self, function, &call) || !acquire(call.machine))
        return NULL;
    tvmb_tensor *output;
    bool found = succeeded(tvmb_vm_get_output(call.machine->vm, call.function, name, &output));
    return release(call.machine, found ? share_output(output) : NULL);
}

static PyObject *machine_cancel(PyObject *self, PyObject *Py_UNUSED(unused))
{
    tvmb_vm_cancel(((machine_object *)self)->vm);
    Py_RETURN_NONE;
}

/* ---- Its time and memory ---- */

static PyObject *machine_get_timeout(PyObject *self, void *Py_UNUSED(closure))
{
    double seconds = ((machine_object *)self)->timeout;
    return seconds > 0 ? PyFloat_FromDouble(seconds) : Py_NewRef(Py_None);
}

/* 0 is refused, since a deadline that has passed must not turn into none. */
static int machine_set_timeout(PyObject *self, PyObject *limit, void *Py_UNUSED(closure))
{
    bool is_limited = limit && limit != Py_None;
    double seconds = is_limited ? PyFloat_AsDouble(limit) : 0;
    if (is_limited && !(seconds > 0) && !PyErr_Occurred())
        raise_error(TVMB_INVALID_ARGUMENT, "timeout is %R, but must be positive, or None", limit);
    tvmb_vm *vm = PyErr_Occurred() ? NULL : machine_borrow(self);
    if (!vm)
        return -1;
    ((machine_object *)self)->timeout = seconds;
    tvmb_status status = tvmb_vm_set_timeout(vm, seconds);
    machine_give_back(self);
    return succeeded(status) ? 0 : -1;
}

static PyObject *machine_prepare(PyObject *self, PyObject *arguments, PyObject *keywords)
{
    static char *names[] = {"function", NULL};
    const char *function = "main";
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "|s:prepare", names, &function))
        return NULL;
    tvmb_vm *vm = machine_borrow(self);
    if (!vm)
        return NULL;
    tvmb_status status;
    WITHOUT_GIL(status = tvmb_vm_prepare(vm, function));
    return release((machine_object *)self, none_or_error(status));
}

static PyObject *without_gil(PyObject *self, tvmb_status (*action)(tvmb_vm *))
{
    tvmb_vm *vm = machine_borrow(self);
    if (!vm)
        return NULL;
    tvmb_status status;
    WITHOUT_GIL(status = action(vm));
    return release((machine_object *)self, none_or_error(status));
}

static PyObject *machine_trim(PyObject *self, PyObject *Py_UNUSED(unused))
{
    return without_gil(self, tvmb_vm_trim);
}

/* ---- Its callback ---- */

static PyObject *share_all(tvmb_tensor *const *values, size_t count)
{
    PyObject *list = PyList_New(0);
    for (size_t i = 0; list && i < count; i++)
        append_item(&list, share_output(values[i]));
    return list;
}

/* The subclass keeps the callable, where the garbage collector sees it. */
static tvmb_status call_back(const tvmb_event *event, int64_t *reply, void *self)
{
    PyGILState_STATE held = PyGILState_Ensure();
    PyObject *result =
        PyObject_CallMethod(self, "_call_back", "(N)", share_all(event->values, event->count));
    if (result)
        *reply = PyLong_AsLongLong(result);
    Py_XDECREF(result);
    tvmb_status status = status_of_callback();
    PyGILState_Release(held);
    return status;
}

static PyObject *machine_enable_callback(PyObject *self, PyObject *enabled)
{
    tvmb_vm *vm = machine_borrow(self);
    if (!vm)
        return NULL;
    tvmb_vm_set_callback(vm, enabled == Py_True ? call_back : NULL, self);
    return release((machine_object *)self, Py_NewRef(Py_None));
}

/* ---- Its stream ---- */

/* A converter for "O&". None gives NULL, for a stream of the VM's own. */
static int to_stream(PyObject *number, void **stream)
{
    size_t address = number == Py_None ? 0 : PyLong_AsSize_t(number);
    *stream = number == Py_None ? NULL : stream_numbered(address);
    return !PyErr_Occurred();
}

static PyObject *machine_get_stream(PyObject *self, void *Py_UNUSED(closure))
{
    tvmb_vm *vm = machine_borrow(self);
    if (!vm)
        return NULL;
    void *stream = tvmb_vm_stream(vm);
    machine_give_back(self);
    return stream ? PyLong_FromVoidPtr(stream) : Py_NewRef(Py_None);
}

static int machine_set_stream(PyObject *self, PyObject *number, void *Py_UNUSED(closure))
{
    void *stream;
    tvmb_vm *vm = to_stream(number ? number : Py_None, &stream) ? machine_borrow(self) : NULL;
    if (!vm)
        return -1;
    tvmb_status status = tvmb_vm_set_stream(vm, stream);
    machine_give_back(self);
    return succeeded(status) ? 0 : -1;
}

static PyObject *machine_synchronize(PyObject *self, PyObject *Py_UNUSED(unused))
{
    return without_gil(self, tvmb_vm_synchronize);
}

/* ---- Its type ---- */

static PyObject *machine_new(PyTypeObject *type, PyObject *arguments, PyObject *Py_UNUSED(keywords))
{
    PyObject *handle;
    PyObject *callings;
    Py_ssize_t memory_limit;
    int allow_tf32;
    int graphs;
    tvmb_vm_options options = {.size = sizeof options};
    if (!PyArg_ParseTuple(arguments, "OsinO!O&O&pp:VirtualMachine", &handle, &options.device,
                          &options.threads, &memory_limit, &PyDict_Type, &callings,
                          to_optional_tuning, &options.tuning, to_stream, &options.stream,
                          &allow_tf32, &graphs))
        return NULL;
    options.memory_limit = (size_t)memory_limit;
    options.allow_tf32 = allow_tf32;
    options.no_graphs = !graphs;
    tvmb_executable *executable = executable_from_handle(handle);
    PyObject *self = executable ? PyType_GenericAlloc(type, 0) : NULL;
    if (!self)
        return NULL;
    machine_object *machine = (machine_object *)self;
    machine->handle = Py_NewRef(handle);
    machine->callings = Py_NewRef(callings);
    machine->executable = executable;
    if (!succeeded(tvmb_vm_create(executable, &options, &machine->vm)))
        Py_CLEAR(self);
    return self;
}

static void machine_dealloc(PyObject *self)
{
    machine_object *machine = (machine_object *)self;
    tvmb_vm_free(machine->vm);
    Py_DECREF(machine->callings);
    Py_DECREF(machine->handle);
    free_instance(self);
}

static PyMethodDef machine_methods[] = {
    {"set_input", AS_METHOD(machine_set_input), METH_VARARGS | METH_KEYWORDS,
     "set_input($self, function, /, *inputs, **named)\n--\n\n"
     "Binds inputs, without a copy, until they are replaced. None unbinds."},
    {"set_output", AS_METHOD(machine_set_output), METH_VARARGS | METH_KEYWORDS,
     "set_output($self, function, /, *outputs, **named)\n--\n\n"
     "Supplies C-contiguous arrays for outputs, until they are replaced. None takes one back."},
    {"invoke", machine_invoke, METH_O,
     "invoke($self, function, /)\n--\n\nRuns a function on its bound inputs, without the GIL."},
    {"invoke_stateful", machine_invoke, METH_O,
     "invoke_stateful($self, function, /)\n--\n\nThe same as invoke, under TVM's name."},
    {"get_outputs", machine_get_outputs, METH_O,
     "get_outputs($self, function, /)\n--\n\n"
     "The last invoke's result: a Tensor, or a tuple when there are several."},
    {"get_output", machine_get_output, METH_VARARGS,
     "get_output($self, function, name, /)\n--\n\nOne output of the last invoke, by name."},
    {"cancel", machine_cancel, METH_NOARGS,
     "cancel($self)\n--\n\nMakes the invoke that another thread is running fail."},
    {"prepare", AS_METHOD(machine_prepare), METH_VARARGS | METH_KEYWORDS,
     "prepare($self, /, function='main')\n--\n\n"
     "Readies a function for real-time use, on bound inputs of the largest shapes it will meet."},
    {"trim", machine_trim, METH_NOARGS,
     "trim($self)\n--\n\nGives back the memory that is kept from one invoke to the next."},
    {"_enable_callback", machine_enable_callback, METH_O},
    {"synchronize", machine_synchronize, METH_NOARGS,
     "synchronize($self)\n--\n\nWaits until the GPU has done all of this machine's work."},
    {NULL},
};

static PyGetSetDef machine_properties[] = {
    {"stream", machine_get_stream, machine_set_stream,
     "The address of the CUDA stream that gets the work; None on the CPU."},
    {"timeout", machine_get_timeout, machine_set_timeout,
     "The seconds after which an invoke fails; None for no limit."},
    {NULL},
};

static PyType_Slot machine_slots[] = {
    {Py_tp_new, machine_new},
    {Py_tp_dealloc, machine_dealloc},
    {Py_tp_methods, machine_methods},
    {Py_tp_getset, machine_properties},
    {Py_mp_subscript, machine_subscript},
    {0},
};

PyType_Spec machine_spec = {"tvmb._core.Machine", sizeof(machine_object), 0,
                            Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_BASETYPE,
                            machine_slots};
