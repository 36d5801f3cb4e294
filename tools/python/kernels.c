/* The registry, and tuning. */
#include "tools/python/extension.h"

#include "kernels/blas/library.h"

static const char tuning_name[] = "tvmb.TuningRecords";

/* ---- The registry ---- */

tvmb_registry *plugin_registry;

static tvmb_status make_registry(PyObject *paths, tvmb_registry **registry)
{
    tvmb_status status = tvmb_registry_create(registry);
    for (Py_ssize_t i = 0; !status && i < PyTuple_Size(paths); i++) {
        const char *path = PyBytes_AsString(PyTuple_GetItem(paths, i));
        status = path ? tvmb_registry_load_plugin(*registry, path) : status_of_callback();
    }
    return status;
}

/* A registry that is in use must not change, so this makes another. The old one is never released,
 * since a call that has let go of the GIL may be about to retain it. */
static PyObject *use_plugins(PyObject *Py_UNUSED(self), PyObject *arguments)
{
    PyObject *paths;
    tvmb_registry *registry;
    if (!PyArg_ParseTuple(arguments, "O!", &PyTuple_Type, &paths))
        return NULL;
    tvmb_status status = make_registry(paths, &registry);
    if (status)
        tvmb_registry_release(registry);
    else
        plugin_registry = registry;
    return none_or_error(status);
}

static PyObject *prefer_openblas(PyObject *Py_UNUSED(self), PyObject *encoded)
{
    const char *path = PyBytes_AsString(encoded);
    if (!path)
        return NULL;
#ifdef TVMB_OPENBLAS
    blas_prefer(path);
#endif
    Py_RETURN_NONE;
}

static PyObject *describe_kernel(const tvmb_registry *registry, const tvmb_implementation *kernel)
{
    return Py_BuildValue("NNNiN", decode_text(kernel->op), decode_text(kernel->name),
                         decode_text(kernel->device ? kernel->device : "cpu"), kernel->priority,
                         PyBool_FromLong(tvmb_registry_is_available(registry, kernel)));
}

/* All of them if there is no workload. */
static PyObject *describe_kernels(const tvmb_workload *workload)
{
    tvmb_registry *own = NULL;
    if (!plugin_registry && !succeeded(tvmb_registry_create(&own)))
        return NULL;
    const tvmb_registry *registry = own ? own : plugin_registry;
    PyObject *list = PyList_New(0);
    for (size_t i = 0; list; i++) {
        const tvmb_implementation *kernel = tvmb_registry_implementation(registry, i);
        if (workload && !succeeded(tvmb_registry_candidate(registry, workload, i, &kernel)))
            Py_CLEAR(list);
        if (!kernel)
            break;
        append_item(&list, describe_kernel(registry, kernel));
    }
    tvmb_registry_release(own);
    return list;
}

static PyObject *all_kernels(PyObject *Py_UNUSED(self), PyObject *Py_UNUSED(unused))
{
    return describe_kernels(NULL);
}

static bool parse_types(PyObject *operands, tvmb_type *types)
{
    for (Py_ssize_t i = 0; i < PyTuple_Size(operands); i++) {
        tvmb_tensor *tensor = wrap_value(PyTuple_GetItem(operands, i), &(wrapping){0});
        if (!tensor)
            return false;
        types[i] = (tvmb_type){tvmb_tensor_dtype(tensor), tvmb_tensor_rank(tensor)};
        for (int axis = 0; axis < types[i].rank; axis++)
            types[i].shape[axis] = tvmb_tensor_shape(tensor)[axis];
        tvmb_tensor_release(tensor);
    }
    return true;
}

static PyObject *candidate_kernels(PyObject *Py_UNUSED(self), PyObject *arguments)
{
    PyObject *operands, *settings;
    tvmb_attribute attributes[MAX_ATTRIBUTES + 1] = {0};
    tvmb_workload workload = {sizeof workload, .attributes = attributes};
    if (!PyArg_ParseTuple(arguments, "sO!O!s", &workload.op, &PyTuple_Type, &operands,
                          &PyTuple_Type, &settings, &workload.device) ||
        !parse_attributes(settings, attributes))
        return NULL;
    tvmb_type *types = PyMem_Calloc((size_t)PyTuple_Size(operands), sizeof *types);
    if (!types)
        return PyErr_NoMemory();
    workload.inputs = types;
    workload.input_count = (int)PyTuple_Size(operands);
    PyObject *list = parse_types(operands, types) ? describe_kernels(&workload) : NULL;
    PyMem_Free(types);
    return list;
}

/* ---- Tuning records ---- */

static void destroy_tuning(PyObject *handle)
{
    tvmb_tuning_free(PyCapsule_GetPointer(handle, tuning_name));
}

int to_optional_tuning(PyObject *handle, const tvmb_tuning **tuning)
{
    *tuning = handle == Py_None ? NULL : PyCapsule_GetPointer(handle, tuning_name);
    return *tuning || handle == Py_None;
}

/* Takes a tuple of paths. */
static PyObject *tuning_load(PyObject *Py_UNUSED(self), PyObject *paths)
{
    tvmb_tuning *tuning;
    tvmb_status status = tvmb_tuning_create(&tuning);
    for (Py_ssize_t i = 0; !status && i < PyTuple_Size(paths); i++) {
        const char *path = PyBytes_AsString(PyTuple_GetItem(paths, i));
        status = path ? tvmb_tuning_load(tuning, path) : status_of_callback();
    }
    PyObject *handle =
        succeeded(status) ? PyCapsule_New(tuning, tuning_name, destroy_tuning) : NULL;
    if (!handle)
        tvmb_tuning_free(tuning);
    return handle;
}

static tvmb_status tune_into_file(tvmb_vm *vm, const char *function,
                                  const tvmb_tune_options *options, const char *path)
{
    tvmb_tuning *tuning;
    tvmb_status status = tvmb_tuning_create(&tuning);
    if (!status)
        status = tvmb_vm_tune(vm, function, options, tuning);
    if (!status)
        status = tvmb_tuning_append(tuning, path);
    tvmb_tuning_free(tuning);
    return status;
}

static PyObject *machine_tune(PyObject *Py_UNUSED(self), PyObject *arguments)
{
    PyObject *machine;
    const char *function, *path;
    tvmb_tune_options options = {sizeof options};
    if (!PyArg_ParseTuple(arguments, "O!syi", machine_type, &machine, &function, &path,
                          &options.samples))
        return NULL;
    tvmb_vm *vm = machine_borrow(machine);
    if (!vm)
        return NULL;
    tvmb_status status;
    WITHOUT_GIL(status = tune_into_file(vm, function, &options, path));
    machine_give_back(machine);
    return none_or_error(status);
}

PyMethodDef kernel_functions[] = {
    {"use_plugins", use_plugins, METH_VARARGS},
    {"prefer_openblas", prefer_openblas, METH_O},
    {"all_kernels", all_kernels, METH_NOARGS},
    {"candidate_kernels", candidate_kernels, METH_VARARGS},
    {"tuning_load", tuning_load, METH_O},
    {"machine_tune", machine_tune, METH_VARARGS},
    {NULL},
};
