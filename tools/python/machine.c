/* The virtual machine, and `vm["main"]`. This is the path of every call, so it is all in C. */
#include "tools/python/extension.h"

PyTypeObject *machine_type;
PyTypeObject *function_type;

typedef struct machine_object {
    PyObject base;
    PyObject *handle;   /* keeps the executable, and the bytes that it was loaded from */
    PyObject *callings; /* a tvmb._calling.Calling for each function that has a structure */
    const tvmb_executable *executable;
    tvmb_vm *vm;
    bool busy; /* guarded by the GIL */
} machine_object;

/* The inputs or the outputs of a function. */
typedef struct call_side {
    const char *noun;
    bool is_output;
    const tvmb_parameter *(*parameter)(const tvmb_executable *, const char *function, size_t index);
    tvmb_status (*bind)(tvmb_vm *, const char *function, size_t index, tvmb_tensor *);
} call_side;

static const call_side inputs = {"input", false, tvmb_executable_input, tvmb_vm_set_input_at};
static const call_side outputs = {"output", true, tvmb_executable_output, tvmb_vm_set_output_at};

/* One function of one machine. */
typedef struct target {
    machine_object *machine;
    const char *function; /* owned by the executable */
    PyObject *calling;    /* owned by the machine; NULL if the function has no structure */
} target;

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

/* ---- Names ---- */

/* Whether `name`, which must be a str, spells `text`. */
static bool name_is(PyObject *name, const char *text)
{
    Py_ssize_t length;
    const char *bytes = PyUnicode_AsUTF8AndSize(name, &length);
    if (!bytes)
        PyErr_Clear(); /* a lone surrogate names nothing */
    return bytes && strlen(text) == (size_t)length && memcmp(bytes, text, (size_t)length) == 0;
}

/* Appends a quoted name to a list such as `"a", "b"`, which is NULL after a failure. */
static void append_name(PyObject **list, const char *name)
{
    if (!*list)
        return;
    PyObject *longer =
        PyUnicode_FromFormat("%U%s\"%s\"", *list, PyUnicode_GetLength(*list) ? ", " : "", name);
    Py_DECREF(*list);
    *list = longer;
}

static bool find_function(PyObject *self, PyObject *name, target *found)
{
    found->machine = (machine_object *)self;
    if (!PyUnicode_Check(name)) {
        PyErr_SetString(PyExc_TypeError, "give the function's name first, such as \"main\"");
        return false;
    }
    const tvmb_executable *executable = found->machine->executable;
    for (size_t i = 0; (found->function = tvmb_executable_function(executable, i)); i++) {
        if (name_is(name, found->function)) {
            found->calling = PyDict_GetItem(found->machine->callings, name);
            return true;
        }
    }
    PyObject *known = PyUnicode_FromString("");
    for (size_t i = 0; tvmb_executable_function(executable, i); i++)
        append_name(&known, tvmb_executable_function(executable, i));
    if (known)
        raise_error(TVMB_NOT_FOUND, "no function \"%U\"; the executable has %U", name, known);
    Py_XDECREF(known);
    return false;
}

static const tvmb_parameter *parameter_at(target call, const call_side *side, size_t index)
{
    return side->parameter(call.machine->executable, call.function, index);
}

static size_t count_parameters(target call, const call_side *side)
{
    size_t count = 0;
    while (parameter_at(call, side, count))
        count++;
    return count;
}

static bool find_parameter(target call, const call_side *side, PyObject *name, size_t *index)
{
    const tvmb_parameter *parameter;
    for (*index = 0; (parameter = parameter_at(call, side, *index)); ++*index) {
        if (name_is(name, parameter->name))
            return true;
    }
    PyObject *known = PyUnicode_FromString("");
    for (size_t i = 0; i < *index; i++)
        append_name(&known, parameter_at(call, side, i)->name);
    if (known)
        raise_error(TVMB_NOT_FOUND, "\"%s\" has no %s \"%U\"; it has %U%s", call.function,
                    side->noun, name, known, *index ? "" : "none");
    Py_XDECREF(known);
    return false;
}

/* ---- The three steps ---- */

/* None unbinds. */
static bool bind_one(target call, const call_side *side, size_t index, PyObject *value)
{
    wrapping request = {parameter_at(call, side, index), side->is_output};
    if (!request.parameter) {
        size_t count = count_parameters(call, side);
        raise_error(TVMB_INVALID_ARGUMENT, "\"%s\" has %zu %s%s, but more were given",
                    call.function, count, side->noun, count == 1 ? "" : "s");
        return false;
    }
    tvmb_tensor *tensor = value == Py_None ? NULL : wrap_value(value, &request);
    if (!tensor && value != Py_None)
        return false;
    tvmb_status status = side->bind(call.machine->vm, call.function, index, tensor);
    tvmb_tensor_release(tensor);
    return succeeded(status);
}

/* Binds the tuple's items from `first` on by position, and the keywords by name. */
static bool bind_all(target call, const call_side *side, PyObject *arguments, Py_ssize_t first,
                     PyObject *keywords)
{
    size_t positional = (size_t)(PyTuple_Size(arguments) - first);
    for (size_t i = 0; i < positional; i++) {
        if (!bind_one(call, side, i, PyTuple_GetItem(arguments, first + (Py_ssize_t)i)))
            return false;
    }
    PyObject *name;
    PyObject *value;
    for (Py_ssize_t position = 0; keywords && PyDict_Next(keywords, &position, &name, &value);) {
        size_t index;
        if (!find_parameter(call, side, name, &index))
            return false;
        if (index < positional) {
            raise_error(TVMB_INVALID_ARGUMENT, "%s \"%U\" is given both by position and by name",
                        side->noun, name);
            return false;
        }
        if (!bind_one(call, side, index, value))
            return false;
    }
    return true;
}

static bool invoke(target call)
{
    PyThreadState *thread = PyEval_SaveThread();
    tvmb_status status = tvmb_vm_invoke(call.machine->vm, call.function);
    PyEval_RestoreThread(thread);
    return succeeded(status);
}

static PyObject *share_output(tvmb_tensor *output)
{
    return tensor_object_adopt(tvmb_tensor_retain(output), false);
}

static PyObject *collect_flat_outputs(target call)
{
    tvmb_tensor *const *tensors;
    size_t count;
    if (!succeeded(tvmb_vm_get_outputs(call.machine->vm, call.function, &tensors, &count)))
        return NULL;
    if (count == 1)
        return share_output(tensors[0]);
    PyObject *tuple = PyTuple_New((Py_ssize_t)count);
    for (size_t i = 0; tuple && i < count; i++) {
        PyObject *output = share_output(tensors[i]);
        if (!output || PyTuple_SetItem(tuple, (Py_ssize_t)i, output) < 0)
            Py_CLEAR(tuple);
    }
    return tuple;
}

static PyObject *collect_outputs(target call)
{
    PyObject *flat = collect_flat_outputs(call);
    return flat && call.calling ? PyObject_CallMethod(call.calling, "rebuild", "(N)", flat) : flat;
}

/* ---- vm["main"] ---- */

typedef struct function_object {
    PyObject base;
    target call; /* holds a reference to the machine */
} function_object;

/* Unbinds the inputs that a call leaves out, so that none is silently taken from the call before.
 */
static bool unbind_omitted(target call, PyObject *arguments, PyObject *keywords)
{
    size_t positional = (size_t)PyTuple_Size(arguments);
    size_t given = positional + (keywords ? (size_t)PyDict_Size(keywords) : 0);
    if (!parameter_at(call, &inputs, given))
        return true;
    for (size_t i = positional; parameter_at(call, &inputs, i); i++) {
        if (!bind_one(call, &inputs, i, Py_None))
            return false;
    }
    return true;
}

/* Binds the tuple's items from `first` on. A `whole` call has no others, and gives every input. */
static bool bind_inputs(target call, PyObject *arguments, Py_ssize_t first, PyObject *keywords,
                        bool whole)
{
    if (!call.calling)
        return (!whole || unbind_omitted(call, arguments, keywords)) &&
               bind_all(call, &inputs, arguments, first, keywords);
    Py_ssize_t end = PyTuple_Size(arguments);
    PyObject *flat =
        PyObject_CallMethod(call.calling, "flatten", "NNN", PyTuple_GetSlice(arguments, first, end),
                            keywords ? Py_NewRef(keywords) : PyDict_New(), PyBool_FromLong(whole));
    bool bound = flat && bind_all(call, &inputs, arguments, end, flat);
    Py_XDECREF(flat);
    return bound;
}

static PyObject *function_call(PyObject *self, PyObject *arguments, PyObject *keywords)
{
    target call = ((function_object *)self)->call;
    if (!acquire(call.machine))
        return NULL;
    bool ran = bind_inputs(call, arguments, 0, keywords, true) && invoke(call);
    return release(call.machine, ran ? collect_outputs(call) : NULL);
}

static PyObject *function_repr(PyObject *self)
{
    return PyUnicode_FromFormat("<tvmb.Function \"%s\">", ((function_object *)self)->call.function);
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

static PyObject *machine_subscript(PyObject *self, PyObject *name)
{
    target call;
    if (!find_function(self, name, &call))
        return NULL;
    function_object *function = PyObject_New(function_object, function_type);
    if (!function)
        return NULL;
    Py_INCREF(self);
    function->call = call;
    return &function->base;
}

static PyObject *set_side(PyObject *self, const call_side *side, PyObject *arguments,
                          PyObject *keywords)
{
    target call;
    PyObject *name = PyTuple_Size(arguments) ? PyTuple_GetItem(arguments, 0) : Py_None;
    if (!find_function(self, name, &call) || !acquire(call.machine))
        return NULL;
    bool bound = side->is_output ? bind_all(call, side, arguments, 1, keywords)
                                 : bind_inputs(call, arguments, 1, keywords, false);
    return release(call.machine, bound ? Py_NewRef(Py_None) : NULL);
}

static PyObject *machine_set_input(PyObject *self, PyObject *arguments, PyObject *keywords)
{
    return set_side(self, &inputs, arguments, keywords);
}

static PyObject *machine_set_output(PyObject *self, PyObject *arguments, PyObject *keywords)
{
    return set_side(self, &outputs, arguments, keywords);
}

static PyObject *machine_invoke(PyObject *self, PyObject *name)
{
    target call;
    if (!find_function(self, name, &call) || !acquire(call.machine))
        return NULL;
    return release(call.machine, invoke(call) ? Py_NewRef(Py_None) : NULL);
}

static PyObject *machine_get_outputs(PyObject *self, PyObject *name)
{
    target call;
    if (!find_function(self, name, &call) || !acquire(call.machine))
        return NULL;
    return release(call.machine, collect_outputs(call));
}

static PyObject *machine_get_output(PyObject *self, PyObject *arguments)
{
    PyObject *function;
    const char *name;
    target call;
    if (!PyArg_ParseTuple(arguments, "Os:get_output", &function, &name) ||
        !find_function(self, function, &call) || !acquire(call.machine))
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

static PyObject *machine_new(PyTypeObject *type, PyObject *arguments, PyObject *Py_UNUSED(keywords))
{
    PyObject *handle;
    PyObject *callings;
    Py_ssize_t memory_limit;
    tvmb_vm_options options = {.size = sizeof options};
    if (!PyArg_ParseTuple(arguments, "OsinO!O&:VirtualMachine", &handle, &options.device,
                          &options.threads, &memory_limit, &PyDict_Type, &callings,
                          to_optional_tuning, &options.tuning))
        return NULL;
    options.memory_limit = (size_t)memory_limit;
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
    {NULL},
};

static PyType_Slot machine_slots[] = {
    {Py_tp_new, machine_new},
    {Py_tp_dealloc, machine_dealloc},
    {Py_tp_methods, machine_methods},
    {Py_mp_subscript, machine_subscript},
    {0},
};

PyType_Spec machine_spec = {"tvmb._core.Machine", sizeof(machine_object), 0,
                            Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_BASETYPE,
                            machine_slots};
