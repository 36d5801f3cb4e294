/* The steps of a call: finding a function, binding its tensors, running it and taking the result.
 */
#include "tools/python/target.h"

/* The inputs or the outputs of a function. */
typedef struct call_side {
    const char *noun;
    bool is_output;
    const tvmb_parameter *(*parameter)(const tvmb_executable *, const char *function, size_t index);
    tvmb_status (*bind)(tvmb_vm *, const char *function, size_t index, tvmb_tensor *);
    tvmb_status (*bind_name)(tvmb_vm *, const char *function, const char *name, tvmb_tensor *);
} call_side;

static const call_side inputs = {"input", false, tvmb_executable_input, tvmb_vm_set_input_at,
                                 tvmb_vm_set_input};
static const call_side outputs = {"output", true, tvmb_executable_output, tvmb_vm_set_output_at,
                                  tvmb_vm_set_output};

/* ---- Names ---- */

/* The bytes of a str, or NULL if it holds what no name can: a NUL or a lone surrogate. */
static const char *spelling_of(PyObject *name)
{
    Py_ssize_t length;
    const char *bytes = PyUnicode_AsUTF8AndSize(name, &length);
    if (!bytes)
        PyErr_Clear();
    return bytes && strlen(bytes) == (size_t)length ? bytes : NULL;
}

bool target_find(PyObject *self, PyObject *name, target *found)
{
    found->machine = (machine_object *)self;
    if (!PyUnicode_Check(name)) {
        PyErr_SetString(PyExc_TypeError, "give the function's name first, such as \"main\"");
        return false;
    }
    const tvmb_executable *executable = found->machine->executable;
    const char *wanted = spelling_of(name);
    for (size_t i = 0; wanted && (found->function = tvmb_executable_function(executable, i)); i++) {
        if (strcmp(wanted, found->function) == 0) {
            found->calling = PyDict_GetItem(found->machine->callings, name);
            return true;
        }
    }
    /* The library's refusal lists the names, and suggests one. */
    (void)succeeded(tvmb_vm_set_input(found->machine->vm, wanted, NULL, NULL));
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
    const char *wanted = spelling_of(name);
    for (*index = 0; wanted && (parameter = parameter_at(call, side, *index)); ++*index) {
        if (strcmp(wanted, parameter->name) == 0)
            return true;
    }
    (void)succeeded(side->bind_name(call.machine->vm, call.function, wanted, NULL));
    return false;
}

/* ---- The three steps ---- */

/* None unbinds. */
static bool bind_one(target call, const call_side *side, size_t index, PyObject *value)
{
    wrapping request = {parameter_at(call, side, index), side->is_output,
                        tvmb_vm_stream(call.machine->vm)};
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

bool target_bind_inputs(target call, PyObject *arguments, Py_ssize_t first, PyObject *keywords,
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

bool target_bind_outputs(target call, PyObject *arguments, Py_ssize_t first, PyObject *keywords)
{
    return bind_all(call, &outputs, arguments, first, keywords);
}

bool target_invoke(target call)
{
    tvmb_status status;
    WITHOUT_GIL(status = tvmb_vm_invoke(call.machine->vm, call.function));
    return succeeded(status);
}

PyObject *share_output(tvmb_tensor *output)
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

PyObject *target_outputs(target call)
{
    PyObject *flat = collect_flat_outputs(call);
    return flat && call.calling ? PyObject_CallMethod(call.calling, "rebuild", "(N)", flat) : flat;
}
