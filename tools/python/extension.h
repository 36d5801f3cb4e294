/* What the files of the Python extension share. It uses only Python's stable ABI. A function that
 * returns NULL or false has set a Python exception. */
#ifndef TOOLS_PYTHON_EXTENSION_H
#define TOOLS_PYTHON_EXTENSION_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <stdlib.h>
#include <string.h>

#include <tvmb/compiler.h>

/* Python's tables hold every method as one type, whatever its calling convention. */
#define AS_METHOD(function) ((PyCFunction)(void (*)(void))(function))

#define WITHOUT_GIL(statement)                       \
    do {                                             \
        PyThreadState *thread = PyEval_SaveThread(); \
        statement;                                   \
        PyEval_RestoreThread(thread);                \
    } while (0)

/* ---- extension.c ---- */

/* Raises tvmb.Error. The format is PyUnicode_FromFormat's. Returns NULL. */
PyObject *raise_error(tvmb_code code, const char *format, ...);
/* What a callback returns to the library: an error if it has raised, and the exception stays set.
 */
tvmb_status status_of_callback(void);
/* Whether the status is a success. If not, frees it, and raises it unless a callback has raised. */
bool succeeded(tvmb_status status);
PyObject *none_or_error(tvmb_status status);
/* Takes over `item`, which may be NULL. The list is NULL after a failure. */
void append_item(PyObject **list, PyObject *item);
/* Each item is a str. The result points into them, ends with NULL, and goes to PyMem_Free. */
const char **parse_names(PyObject *tuple, size_t *count);
/* Text from a model, which need not be valid UTF-8. */
PyObject *decode_text(const char *text);
/* Takes over a str, or NULL, and gives it with escapes for what is not printable. */
PyObject *escape_text(PyObject *text);
PyObject *import_name(const char *module_name, const char *name);
/* Calls a function of tvmb._convert. The format is Py_BuildValue's, and must make a tuple. */
PyObject *call_helper(const char *name, const char *format, ...);
/* The last step of every tp_dealloc. */
void free_instance(PyObject *self);

/* ---- element.c ---- */

/* A dtype as NumPy and the buffer protocol name it. */
typedef struct element_type {
    const char *name;
    const char *format; /* NULL where the buffer protocol has none */
} element_type;

const element_type *element_type_of(tvmb_dtype dtype);
/* Returns 0 for an element that is no dtype, and raises nothing. */
tvmb_dtype dtype_from_format(const char *format, size_t size);

/* ---- tensor.c ---- */

typedef struct tensor_object {
    PyObject base;
    tvmb_tensor *tensor;
    bool read_only;
} tensor_object;

extern PyTypeObject *tensor_type;
extern PyType_Spec tensor_spec;

/* Takes over the reference to `tensor`, on failure too. */
PyObject *tensor_object_adopt(tvmb_tensor *tensor, bool read_only);
/* A row-major copy. The device is NULL for the CPU. */
tvmb_tensor *copy_tensor(const tvmb_tensor *tensor, const char *device);
/* N for a tensor on "cuda:N", and -1 for one on the CPU. Raises nothing. */
int gpu_of(const tvmb_tensor *tensor);
PyObject *sizes_to_tuple(const int64_t *sizes, int count);

/* ---- wrap.c ---- */

/* What a value is wanted for, and afterwards what was made of it. */
typedef struct wrapping {
    const tvmb_parameter *parameter; /* NULL takes any dtype */
    bool is_output;
    void *stream;   /* the CUDA stream that will use it; NULL for the legacy default one */
    bool read_only; /* set by wrap_value */
} wrapping;

/* Makes a tensor over the memory of a Tensor, a buffer or a DLPack producer. Numbers, lists and
 * misaligned arrays are copied, unless the parameter is one that the VM writes. */
tvmb_tensor *wrap_value(PyObject *value, wrapping *request);

/* ---- dlpack.c ---- */

/* Python's libraries give a CUDA stream as a number, and the legacy default one as 0 or 1. */
void *stream_numbered(uintptr_t number);
PyObject *dlpack_export(PyObject *self, PyObject *arguments, PyObject *keywords);
PyObject *dlpack_export_device(PyObject *self, PyObject *unused);
tvmb_tensor *dlpack_import(PyObject *producer, bool may_copy, wrapping *request);

/* ---- model.c ---- */

extern PyMethodDef model_functions[];

/* Raises the status, or else takes over the module. */
PyObject *module_handle(tvmb_status status, tvmb_module *module);
/* Likewise. `bytes`, which may be NULL, lives as long as the executable. */
PyObject *executable_handle(tvmb_status status, tvmb_executable *executable, PyObject *bytes);
/* A converter for the "O&" of PyArg_ParseTuple. */
int to_module(PyObject *handle, tvmb_module **module);
/* The executable in a handle that `load` or `compile` returned. */
tvmb_executable *executable_from_handle(PyObject *handle);

/* ---- builder.c ---- */

extern PyMethodDef builder_functions[];

enum {
    MAX_ATTRIBUTES = 16 /* more than any op has */
};

/* Each item of the tuple is (name, integers, real, word), and the attributes point into it. */
bool parse_attributes(PyObject *tuple, tvmb_attribute attributes[MAX_ATTRIBUTES]);

/* ---- compilation.c ---- */

extern PyMethodDef compilation_functions[];

/* ---- kernels.c ---- */

extern PyMethodDef kernel_functions[];
/* NULL until a plug-in is loaded. */
extern tvmb_registry *plugin_registry;

/* A converter for "O&", which takes None. */
int to_optional_tuning(PyObject *handle, const tvmb_tuning **tuning);

/* ---- signals.c ---- */

bool find_main_thread(void);
bool on_main_thread(void);
/* Takes the GIL for it. The result is that of status_of_callback. */
tvmb_status run_signal_handlers(void);

/* ---- trace.c ---- */

extern PyMethodDef trace_functions[];

/* ---- machine.c ---- */

extern PyTypeObject *machine_type;
extern PyTypeObject *function_type;
extern PyType_Spec machine_spec;
extern PyType_Spec function_spec;

/* Holds a machine against other threads, until it is given back. */
tvmb_vm *machine_borrow(PyObject *machine);
void machine_give_back(PyObject *machine);

#endif
