/* Optimising and compiling a module, with options that may call back into Python. */
#include "tools/python/extension.h"

/* Once a callback has raised, its exception stays set and no other runs. */
typedef struct compilation {
    tvmb_module *module;
    tvmb_compile_options options;
    PyObject *after_pass;
    PyObject *may_combine;
} compilation;

static void report_pass(PyObject *callable, const char *pass, const tvmb_module *module)
{
    char *graph = NULL;
    if (succeeded(tvmb_module_print(module, &graph)))
        Py_XDECREF(PyObject_CallFunction(callable, "sN", pass, decode_text(graph)));
    free(graph);
}

static tvmb_status after_pass(const char *pass, const tvmb_module *module, void *state)
{
    const compilation *job = state;
    PyGILState_STATE lock = PyGILState_Ensure();
    if (!PyErr_Occurred() && job->after_pass != Py_None)
        report_pass(job->after_pass, pass, module);
    tvmb_status status = run_signal_handlers();
    PyGILState_Release(lock);
    return status;
}

static bool ask(PyObject *callable, const tvmb_product *products, size_t count)
{
    PyObject *group = PyList_New(0);
    for (size_t i = 0; group && i < count; i++)
        append_item(&group,
                    Py_BuildValue("NLL", decode_text(products[i].source),
                                  (long long)products[i].depth, (long long)products[i].width));
    PyObject *answer = PyObject_CallFunction(callable, "N", group);
    bool allowed = answer && PyObject_IsTrue(answer) > 0;
    Py_XDECREF(answer);
    return allowed;
}

static bool may_combine(const tvmb_product *products, size_t count, void *state)
{
    PyGILState_STATE lock = PyGILState_Ensure();
    bool allowed = !PyErr_Occurred() && ask(((compilation *)state)->may_combine, products, count);
    PyGILState_Release(lock);
    return allowed;
}

static bool parse_optional_names(PyObject *tuple, const char *const **names)
{
    *names = PyTuple_Check(tuple) ? parse_names(tuple, &(size_t){0}) : NULL;
    return !PyErr_Occurred();
}

static bool begin(PyObject *arguments, compilation *job)
{
    int level, weights;
    PyObject *passes, *disabled;
    tvmb_compile_options *options = &job->options;
    *job = (compilation){.options = {.size = sizeof *options, .state = job}};
    if (!PyArg_ParseTuple(arguments, "O&iiOOOOO&", to_module, &job->module, &level, &weights,
                          &passes, &disabled, &job->after_pass, &job->may_combine,
                          to_optional_tuning, &options->tuning))
        return false;
    if (level < 0 || level > TVMB_OPTIMIZE_FULL - TVMB_OPTIMIZE_NONE)
        return raise_error(TVMB_INVALID_ARGUMENT, "opt_level is %d, but must be 0, 1 or 2", level);

    options->optimization = TVMB_OPTIMIZE_NONE + level;
    options->weights = (tvmb_weights)weights;
    options->may_combine = job->may_combine != Py_None ? may_combine : NULL;
    if (job->after_pass != Py_None || options->may_combine || on_main_thread())
        options->after_pass = after_pass;
    return parse_optional_names(passes, &options->passes) &&
           parse_optional_names(disabled, &options->disabled_passes);
}

static PyObject *end(const compilation *job, PyObject *result)
{
    PyMem_Free((void *)job->options.passes);
    PyMem_Free((void *)job->options.disabled_passes);
    return result;
}

static PyObject *module_optimize(PyObject *Py_UNUSED(self), PyObject *arguments)
{
    compilation job;
    if (!begin(arguments, &job))
        return end(&job, NULL);
    tvmb_module *optimized = NULL;
    tvmb_status status;
    WITHOUT_GIL(status = tvmb_module_optimize(job.module, &job.options, &optimized));
    return end(&job, module_handle(status, optimized));
}

static PyObject *module_compile(PyObject *Py_UNUSED(self), PyObject *arguments)
{
    compilation job;
    if (!begin(arguments, &job))
        return end(&job, NULL);
    tvmb_executable *executable = NULL;
    tvmb_status status;
    WITHOUT_GIL(status = tvmb_compile(job.module, &job.options, &executable));
    return end(&job, executable_handle(status, executable, NULL));
}

static PyObject *module_hash(PyObject *Py_UNUSED(self), PyObject *arguments)
{
    tvmb_module *module;
    int with_names;
    if (!PyArg_ParseTuple(arguments, "O&p", to_module, &module, &with_names))
        return NULL;
    uint64_t hash;
    tvmb_status status;
    WITHOUT_GIL(status = tvmb_module_hash(module, with_names, &hash));
    return succeeded(status) ? PyLong_FromUnsignedLongLong(hash) : NULL;
}

static PyObject *list_passes(PyObject *Py_UNUSED(self), PyObject *Py_UNUSED(unused))
{
    PyObject *list = PyList_New(0);
    const tvmb_pass *pass;
    for (size_t i = 0; list && (pass = tvmb_compiler_pass(i)); i++)
        append_item(&list, Py_BuildValue("sis", pass->name, pass->level - TVMB_OPTIMIZE_NONE,
                                         pass->description));
    return list;
}

PyMethodDef compilation_functions[] = {
    {"module_optimize", module_optimize, METH_VARARGS},
    {"module_compile", module_compile, METH_VARARGS},
    {"module_hash", module_hash, METH_VARARGS},
    {"passes", list_passes, METH_NOARGS},
    {NULL},
};
