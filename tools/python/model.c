/* Modules and executables, as functions over capsules. The classes of the package wrap them, check
 * their arguments and keep a module to one thread at a time. Long calls release the GIL. */
#include "tools/python/extension.h"

#include "compiler/combine.h"
#include "vm/content.h"

static const char module_name[] = "tvmb.Module";
static const char executable_name[] = "tvmb.Executable";

/* ---- Handles ---- */

static void destroy_module(PyObject *handle)
{
    tvmb_module_release(PyCapsule_GetPointer(handle, module_name));
}

static void destroy_executable(PyObject *handle)
{
    tvmb_executable_release(executable_from_handle(handle));
    Py_XDECREF((PyObject *)PyCapsule_GetContext(handle));
}

PyObject *module_handle(tvmb_status status, tvmb_module *module)
{
    if (!succeeded(status))
        return NULL;
    PyObject *handle = PyCapsule_New(module, module_name, destroy_module);
    if (!handle)
        tvmb_module_release(module);
    return handle;
}

PyObject *executable_handle(tvmb_status status, tvmb_executable *executable, PyObject *bytes)
{
    if (!succeeded(status))
        return NULL;
    PyObject *handle = PyCapsule_New(executable, executable_name, destroy_executable);
    if (handle)
        PyCapsule_SetContext(handle, Py_XNewRef(bytes));
    else
        tvmb_executable_release(executable);
    return handle;
}

tvmb_executable *executable_from_handle(PyObject *handle)
{
    return PyCapsule_GetPointer(handle, executable_name);
}

/* Converters for the "O&" of PyArg_ParseTuple. */

int to_module(PyObject *handle, tvmb_module **module)
{
    *module = PyCapsule_GetPointer(handle, module_name);
    return *module != NULL;
}

static int to_executable(PyObject *handle, tvmb_executable **executable)
{
    *executable = executable_from_handle(handle);
    return *executable != NULL;
}

static int to_optional_tensor(PyObject *value, const tvmb_tensor **tensor)
{
    *tensor = Py_IS_TYPE(value, tensor_type) ? ((tensor_object *)value)->tensor : NULL;
    if (!*tensor && value != Py_None)
        PyErr_SetString(PyExc_TypeError, "expected a tvmb.Tensor");
    return *tensor || value == Py_None;
}

static PyObject *text_or_error(tvmb_status status, char *text)
{
    if (!succeeded(status))
        return NULL;
    PyObject *result = decode_text(text);
    free(text);
    return result;
}

/* ---- Modules ---- */

/* The result points into the tuple, and goes to PyMem_Free. */
static tvmb_input_override *parse_overrides(PyObject *tuple, size_t *count)
{
    *count = (size_t)PyTuple_Size(tuple);
    tvmb_input_override *overrides = PyMem_Calloc(*count, sizeof *overrides);
    if (!overrides)
        PyErr_NoMemory();
    for (size_t i = 0; overrides && i < *count; i++) {
        if (!PyArg_ParseTuple(PyTuple_GetItem(tuple, (Py_ssize_t)i), "szzO&", &overrides[i].name,
                              &overrides[i].shape, &overrides[i].literal, to_optional_tensor,
                              &overrides[i].value)) {
            PyMem_Free(overrides);
            return NULL;
        }
    }
    return overrides;
}

static PyObject *module_read(PyObject *Py_UNUSED(self), PyObject *arguments)
{
    const char *source;
    Py_ssize_t size;
    int is_path;
    int format;
    PyObject *override_tuple;
    PyObject *output_tuple;
    tvmb_import_options options = {.size = sizeof options, .registry = plugin_registry};
    if (!PyArg_ParseTuple(arguments, "y#piyO!O!", &source, &size, &is_path, &format,
                          &options.directory, &PyTuple_Type, &override_tuple, &PyTuple_Type,
                          &output_tuple))
        return NULL;
    tvmb_input_override *overrides = parse_overrides(override_tuple, &options.override_count);
    options.outputs = overrides ? parse_names(output_tuple, &options.output_count) : NULL;
    if (!options.outputs) {
        PyMem_Free(overrides);
        return NULL;
    }
    options.overrides = overrides;
    options.format = (tvmb_format)format;
    if (*options.directory == '\0')
        options.directory = NULL;
    tvmb_module *module = NULL;
    tvmb_status status;
    WITHOUT_GIL(status = is_path
                             ? tvmb_module_load(source, &options, &module)
                             : tvmb_module_load_memory(source, (size_t)size, &options, &module));
    PyMem_Free(overrides);
    PyMem_Free((void *)options.outputs);
    return module_handle(status, module);
}

static PyObject *module_save(PyObject *Py_UNUSED(self), PyObject *arguments)
{
    tvmb_module *module;
    const char *path;
    if (!PyArg_ParseTuple(arguments, "O&y", to_module, &module, &path))
        return NULL;
    tvmb_status status;
    WITHOUT_GIL(status = tvmb_module_save(module, path));
    return none_or_error(status);
}

static PyObject *module_print(PyObject *Py_UNUSED(self), PyObject *handle)
{
    tvmb_module *module;
    if (!to_module(handle, &module))
        return NULL;
    char *text = NULL;
    tvmb_status status = tvmb_module_print(module, &text);
    return text_or_error(status, text);
}

static PyObject *module_inputs(PyObject *Py_UNUSED(self), PyObject *arguments)
{
    tvmb_module *module;
    const char *function;
    if (!PyArg_ParseTuple(arguments, "O&s", to_module, &module, &function))
        return NULL;
    PyObject *list = PyList_New(0);
    const char *name;
    for (size_t i = 0; list && (name = tvmb_module_input_name(module, function, i)); i++)
        append_item(&list, decode_text(name));
    return list;
}

/* Each item is a name and a value. Returns how many were wrapped. */
static size_t wrap_bindings(const tvmb_module *module, const char *function, PyObject *items,
                            tvmb_binding *bindings)
{
    size_t count = 0;
    for (; count < (size_t)PyTuple_Size(items); count++) {
        tvmb_parameter input = {0};
        PyObject *value;
        if (!PyArg_ParseTuple(PyTuple_GetItem(items, (Py_ssize_t)count), "sO", &input.name, &value))
            break;
        input.dtype = tvmb_module_input_dtype(module, function, input.name);
        tvmb_tensor *tensor = wrap_value(value, &(wrapping){input.dtype ? &input : NULL});
        if (!tensor)
            break;
        bindings[count] = (tvmb_binding){input.name, tensor};
    }
    return count;
}

static PyObject *module_bind(PyObject *Py_UNUSED(self), PyObject *arguments)
{
    tvmb_module *module;
    const char *function;
    PyObject *items;
    if (!PyArg_ParseTuple(arguments, "O&sO!", to_module, &module, &function, &PyTuple_Type, &items))
        return NULL;
    tvmb_binding *bindings = PyMem_Calloc((size_t)PyTuple_Size(items), sizeof *bindings);
    if (!bindings)
        return PyErr_NoMemory();

    size_t count = wrap_bindings(module, function, items, bindings);
    PyObject *handle = NULL;
    if (!PyErr_Occurred()) {
        tvmb_module *bound = NULL;
        tvmb_status status;
        WITHOUT_GIL(status = tvmb_module_bind(module, function, bindings, count, &bound));
        handle = module_handle(status, bound);
    }
    for (size_t i = 0; i < count; i++)
        tvmb_tensor_release((tvmb_tensor *)bindings[i].value);
    PyMem_Free(bindings);
    return handle;
}

/* Takes two tuples of one length, which is not 0. */
static PyObject *module_combine(PyObject *Py_UNUSED(self), PyObject *arguments)
{
    PyObject *name_tuple;
    PyObject *handles;
    if (!PyArg_ParseTuple(arguments, "O!O!", &PyTuple_Type, &name_tuple, &PyTuple_Type, &handles))
        return NULL;
    size_t count;
    const char **names = parse_names(name_tuple, &count);
    if (!names)
        return NULL;
    tvmb_module **modules = PyMem_Calloc(count, sizeof(tvmb_module *));
    bool parsed = modules != NULL;
    if (!parsed)
        PyErr_NoMemory();
    for (size_t i = 0; parsed && i < count; i++)
        parsed = to_module(PyTuple_GetItem(handles, (Py_ssize_t)i), &modules[i]);
    tvmb_module *combined = NULL;
    tvmb_status status = NULL;
    if (parsed)
        WITHOUT_GIL(status = combine_modules(names, modules, count, &combined));
    PyMem_Free(modules);
    PyMem_Free((void *)names);
    return parsed ? module_handle(status, combined) : NULL;
}

static PyObject *module_equal(PyObject *Py_UNUSED(self), PyObject *arguments)
{
    tvmb_module *left;
    tvmb_module *right;
    bool equal;
    if (!PyArg_ParseTuple(arguments, "O&O&", to_module, &left, to_module, &right) ||
        !succeeded(tvmb_module_equal(left, right, &equal)))
        return NULL;
    return PyBool_FromLong(equal);
}

/* ---- Executables ---- */

/* The handle keeps the bytes only if the executable uses them in place. */
static PyObject *load_from_buffer(PyObject *source, const tvmb_load_options *options)
{
    PyObject *view = PyMemoryView_FromObject(source);
    Py_buffer bytes;
    if (!view || PyObject_GetBuffer(view, &bytes, PyBUF_SIMPLE) < 0) {
        Py_XDECREF(view);
        return NULL;
    }
    tvmb_executable *executable = NULL;
    tvmb_status status;
    size_t size = (size_t)bytes.len;
    WITHOUT_GIL(status = tvmb_executable_load_memory(bytes.buf, size, options, &executable));
    bool in_place = !status && executable_content(executable).data == bytes.buf;
    PyObject *handle = executable_handle(status, executable, in_place ? view : NULL);
    PyBuffer_Release(&bytes);
    Py_DECREF(view);
    return handle;
}

static PyObject *executable_load(PyObject *Py_UNUSED(self), PyObject *arguments)
{
    PyObject *source;
    int is_path;
    int verify_weights;
    if (!PyArg_ParseTuple(arguments, "Opp", &source, &is_path, &verify_weights))
        return NULL;
    tvmb_load_options options = {
        .size = sizeof options, .registry = plugin_registry, .verify_weights = verify_weights};
    if (!is_path)
        return load_from_buffer(source, &options);
    const char *path = PyBytes_AsString(source);
    if (!path)
        return NULL;
    tvmb_executable *executable = NULL;
    tvmb_status status;
    WITHOUT_GIL(status = tvmb_executable_load(path, &options, &executable));
    return executable_handle(status, executable, NULL);
}

static PyObject *executable_span(PyObject *Py_UNUSED(self), PyObject *handle)
{
    const tvmb_executable *executable = executable_from_handle(handle);
    if (!executable)
        return NULL;
    byte_span content = executable_content(executable);
    return Py_BuildValue("Nn", PyLong_FromVoidPtr((void *)content.data), (Py_ssize_t)content.size);
}

static PyObject *executable_save(PyObject *Py_UNUSED(self), PyObject *arguments)
{
    tvmb_executable *executable;
    const char *path;
    if (!PyArg_ParseTuple(arguments, "O&y", to_executable, &executable, &path))
        return NULL;
    tvmb_status status;
    WITHOUT_GIL(status = tvmb_executable_save(executable, path));
    return none_or_error(status);
}

static PyObject *executable_disassemble(PyObject *Py_UNUSED(self), PyObject *handle)
{
    const tvmb_executable *executable = executable_from_handle(handle);
    if (!executable)
        return NULL;
    char *text = NULL;
    tvmb_status status = tvmb_executable_disassemble(executable, &text);
    return text_or_error(status, text);
}

static PyObject *describe_parameter(const tvmb_parameter *parameter)
{
    PyObject *shape = PyList_New(0);
    for (int axis = 0; shape && axis < parameter->rank; axis++) {
        const char *formula = parameter->dimensions[axis];
        append_item(&shape,
                    formula ? decode_text(formula) : PyLong_FromLongLong(parameter->shape[axis]));
    }
    if (!shape)
        return NULL;
    return Py_BuildValue(
        "NsNNN", decode_text(parameter->name), element_type_of(parameter->dtype)->name, shape,
        PyBool_FromLong(parameter->mutated), PyBool_FromLong(parameter->has_default));
}

typedef const tvmb_parameter *parameter_getter(const tvmb_executable *, const char *, size_t);

static PyObject *describe_parameters(const tvmb_executable *executable, const char *function,
                                     parameter_getter *get)
{
    PyObject *list = PyList_New(0);
    for (size_t i = 0; list && get(executable, function, i); i++)
        append_item(&list, describe_parameter(get(executable, function, i)));
    return list;
}

static PyObject *executable_functions(PyObject *Py_UNUSED(self), PyObject *handle)
{
    const tvmb_executable *executable = executable_from_handle(handle);
    PyObject *list = executable ? PyList_New(0) : NULL;
    const char *name;
    for (size_t i = 0; list && (name = tvmb_executable_function(executable, i)); i++)
        append_item(&list,
                    Py_BuildValue("NNN", decode_text(name),
                                  describe_parameters(executable, name, tvmb_executable_input),
                                  describe_parameters(executable, name, tvmb_executable_output)));
    return list;
}

static PyObject *executable_metadata(PyObject *Py_UNUSED(self), PyObject *handle)
{
    const tvmb_executable *executable = executable_from_handle(handle);
    PyObject *list = executable ? PyList_New(0) : NULL;
    const char *key;
    for (size_t i = 0; list && (key = tvmb_executable_metadata_key(executable, i)); i++)
        append_item(&list, Py_BuildValue("NN", decode_text(key),
                                         decode_text(tvmb_executable_metadata(executable, key))));
    return list;
}

static PyObject *executable_cpu_ops(PyObject *Py_UNUSED(self), PyObject *arguments)
{
    PyObject *handle;
    const char *device;
    if (!PyArg_ParseTuple(arguments, "Os:cpu_ops", &handle, &device))
        return NULL;
    const tvmb_executable *executable = executable_from_handle(handle);
    PyObject *list = executable ? PyList_New(0) : NULL;
    const char *op;
    for (size_t i = 0; list && (op = tvmb_executable_cpu_op(executable, device, i)); i++)
        append_item(&list, decode_text(op));
    return list;
}

PyMethodDef model_functions[] = {
    {"module_read", module_read, METH_VARARGS},
    {"module_save", module_save, METH_VARARGS},
    {"module_print", module_print, METH_O},
    {"module_inputs", module_inputs, METH_VARARGS},
    {"module_bind", module_bind, METH_VARARGS},
    {"module_combine", module_combine, METH_VARARGS},
    {"module_equal", module_equal, METH_VARARGS},
    {"executable_load", executable_load, METH_VARARGS},
    {"executable_span", executable_span, METH_O},
    {"executable_save", executable_save, METH_VARARGS},
    {"executable_disassemble", executable_disassemble, METH_O},
    {"executable_functions", executable_functions, METH_O},
    {"executable_metadata", executable_metadata, METH_O},
    {"executable_cpu_ops", executable_cpu_ops, METH_VARARGS},
    {NULL},
};
