/* The module tvmb._core: its start-up, and errors as Python exceptions. */
#include "tools/python/extension.h"

static PyObject *error_type;
static PyObject *escaper;

static const char *code_name(tvmb_code code)
{
    static const char *const names[] = {
        [TVMB_INVALID_ARGUMENT] = "invalid_argument",
        [TVMB_INVALID_MODEL] = "invalid_model",
        [TVMB_UNSUPPORTED] = "unsupported",
        [TVMB_NOT_FOUND] = "not_found",
        [TVMB_IO_ERROR] = "io_error",
        [TVMB_OUT_OF_MEMORY] = "out_of_memory",
        [TVMB_INVALID_STATE] = "invalid_state",
        [TVMB_CANCELLED] = "cancelled",
        [TVMB_INTERNAL] = "internal",
        [TVMB_DEVICE_ERROR] = "device_error",
        [TVMB_TIMED_OUT] = "timed_out",
    };
    return code < sizeof names / sizeof *names ? names[code] : "internal";
}

PyObject *escape_text(PyObject *text)
{
    return PyObject_CallFunction(escaper, "(N)", text);
}

PyObject *raise_error(tvmb_code code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    PyObject *message = escape_text(PyUnicode_FromFormatV(format, arguments));
    va_end(arguments);
    PyObject *error = PyObject_CallFunction(error_type, "Ns", message, code_name(code));
    if (error) {
        PyErr_SetObject(error_type, error);
        Py_DECREF(error);
    }
    return NULL;
}

tvmb_status status_of_callback(void)
{
    return PyErr_Occurred() ? tvmb_status_create(TVMB_CANCELLED, "a callback has raised") : NULL;
}

bool succeeded(tvmb_status status)
{
    if (!status)
        return true;
    if (!PyErr_Occurred())
        raise_error(tvmb_status_code(status), "%s", tvmb_status_message(status));
    tvmb_status_free(status);
    return false;
}

PyObject *none_or_error(tvmb_status status)
{
    return succeeded(status) ? Py_NewRef(Py_None) : NULL;
}

void append_item(PyObject **list, PyObject *item)
{
    if (!item || PyList_Append(*list, item) < 0)
        Py_CLEAR(*list);
    Py_XDECREF(item);
}

const char **parse_names(PyObject *tuple, size_t *count)
{
    *count = (size_t)PyTuple_Size(tuple);
    const char **names = (const char **)PyMem_Calloc(*count + 1, sizeof *names);
    if (!names)
        PyErr_NoMemory();
    for (size_t i = 0; names && i < *count; i++) {
        if (!PyArg_Parse(PyTuple_GetItem(tuple, (Py_ssize_t)i), "s", &names[i])) {
            PyMem_Free((void *)names);
            return NULL;
        }
    }
    return names;
}

PyObject *decode_text(const char *text)
{
    return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "replace");
}

void free_instance(PyObject *self)
{
    PyTypeObject *type = Py_TYPE(self);
    freefunc free_memory = (freefunc)PyType_GetSlot(type, Py_tp_free);
    free_memory(self);
    Py_DECREF(type);
}

PyObject *import_name(const char *module_name, const char *name)
{
    PyObject *module = PyImport_ImportModule(module_name);
    PyObject *value = module ? PyObject_GetAttrString(module, name) : NULL;
    Py_XDECREF(module);
    return value;
}

PyObject *call_helper(const char *name, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    PyObject *arguments = Py_VaBuildValue(format, values);
    va_end(values);
    PyObject *helper = arguments ? import_name("tvmb._convert", name) : NULL;
    PyObject *result = helper ? PyObject_CallObject(helper, arguments) : NULL;
    Py_XDECREF(helper);
    Py_XDECREF(arguments);
    return result;
}

static bool add_type(PyObject *module, PyType_Spec *spec, PyTypeObject **type)
{
    *type = (PyTypeObject *)PyType_FromSpec(spec);
    return *type && PyModule_AddType(module, *type) == 0;
}

PyMODINIT_FUNC PyInit__core(void);
PyMODINIT_FUNC PyInit__core(void)
{
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "tvmb._core", .m_size = -1,
                                     .m_methods = model_functions};
    escaper = import_name("tvmb._error", "escaped");
    error_type = escaper ? import_name("tvmb._error", "Error") : NULL;
    PyObject *module = error_type ? PyModule_Create(&definition) : NULL;
    if (module && find_main_thread() && add_type(module, &tensor_spec, &tensor_type) &&
        add_type(module, &machine_spec, &machine_type) &&
        add_type(module, &function_spec, &function_type) &&
        PyModule_AddFunctions(module, builder_functions) == 0 &&
        PyModule_AddFunctions(module, compilation_functions) == 0 &&
        PyModule_AddFunctions(module, kernel_functions) == 0 &&
        PyModule_AddFunctions(module, trace_functions) == 0 &&
        PyModule_AddStringConstant(module, "version", tvmb_version()) == 0)
        return module;
    Py_XDECREF(module);
    return NULL;
}
