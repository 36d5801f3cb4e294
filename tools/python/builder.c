/* The builder, as functions over a capsule. Values and dimensions cross as their integer handles,
 * and a value comes back with its type: (handle, dtype, rank, shape), with None for a list's shape.
 */
#include "tools/python/extension.h"

static const char builder_name[] = "tvmb.Builder";

static void destroy_builder(PyObject *handle)
{
    tvmb_builder_free(PyCapsule_GetPointer(handle, builder_name));
}

static int to_builder(PyObject *handle, tvmb_builder **builder)
{
    *builder = PyCapsule_GetPointer(handle, builder_name);
    return *builder != NULL;
}

/* ---- Integers in and out ---- */

/* Integers cross as the bytes of an array("q"), which Python aligns. */
static int to_integers(PyObject *bytes, tvmb_values *integers)
{
    char *data;
    Py_ssize_t size;
    if (PyBytes_AsStringAndSize(bytes, &data, &size) < 0)
        return false;
    *integers = (tvmb_values){(const int64_t *)(void *)data, (size_t)size / sizeof(int64_t)};
    return true;
}

static PyObject *integer_or_error(tvmb_status status, const int64_t *integer)
{
    return succeeded(status) ? PyLong_FromLongLong(*integer) : NULL;
}

static PyObject *describe_value(const tvmb_builder *builder, tvmb_value value)
{
    tvmb_value_type type;
    if (!succeeded(tvmb_builder_type(builder, value, &type)))
        return NULL;
    PyObject *shape = type.is_list ? Py_NewRef(Py_None) : sizes_to_tuple(type.shape, type.rank);
    return Py_BuildValue("LiiN", (long long)value, type.dtype, type.rank, shape);
}

static PyObject *describe_values(const tvmb_builder *builder, tvmb_values values)
{
    PyObject *list = PyList_New(0);
    for (size_t i = 0; list && i < values.count; i++)
        append_item(&list, describe_value(builder, values.at[i]));
    return list;
}

/* ---- Modules and functions ---- */

static PyObject *builder_create(PyObject *Py_UNUSED(self), PyObject *Py_UNUSED(unused))
{
    tvmb_builder *builder;
    if (!succeeded(tvmb_builder_create(plugin_registry, &builder)))
        return NULL;
    PyObject *handle = PyCapsule_New(builder, builder_name, destroy_builder);
    if (!handle)
        tvmb_builder_free(builder);
    return handle;
}

static PyObject *builder_finish(PyObject *Py_UNUSED(self), PyObject *handle)
{
    tvmb_builder *builder;
    if (!to_builder(handle, &builder))
        return NULL;
    tvmb_module *module;
    tvmb_status status = tvmb_builder_finish(builder, &module);
    return module_handle(status, module);
}

static PyObject *builder_function(PyObject *Py_UNUSED(self), PyObject *arguments)
{
    tvmb_builder *builder;
    const char *name;
    if (!PyArg_ParseTuple(arguments, "O&s", to_builder, &builder, &name))
        return NULL;
    return none_or_error(tvmb_builder_function(builder, name));
}

static PyObject *builder_metadata(PyObject *Py_UNUSED(self), PyObject *arguments)
{
    tvmb_builder *builder;
    const char *key, *value;
    if (!PyArg_ParseTuple(arguments, "O&ss", to_builder, &builder, &key, &value))
        return NULL;
    return none_or_error(tvmb_builder_metadata(builder, key, value));
}

static PyObject *builder_input(PyObject *Py_UNUSED(self), PyObject *arguments)
{
    tvmb_builder *builder;
    const char *name;
    int dtype;
    tvmb_values shape;
    if (!PyArg_ParseTuple(arguments, "O&siO&", to_builder, &builder, &name, &dtype, to_integers,
                          &shape))
        return NULL;
    tvmb_value_type type = {(tvmb_dtype)dtype, (int)shape.count, shape.at};
    tvmb_value value;
    bool made = succeeded(tvmb_builder_input(builder, name, &type, &value));
    return made ? describe_value(builder, value) : NULL;
}

static PyObject *builder_output(PyObject *Py_UNUSED(self), PyObject *arguments)
{
    tvmb_builder *builder;
    const char *name;
    long long value;
    int updates;
    if (!PyArg_ParseTuple(arguments, "O&sLp", to_builder, &builder, &name, &value, &updates))
        return NULL;
    return none_or_error(updates ? tvmb_builder_update(builder, name, value)
                                 : tvmb_builder_output(builder, name, value));
}

/* ---- Nodes ---- */

static PyObject *builder_source(PyObject *Py_UNUSED(self), PyObject *arguments)
{
    tvmb_builder *builder;
    const char *source;
    if (!PyArg_ParseTuple(arguments, "O&z", to_builder, &builder, &source))
        return NULL;
    return none_or_error(tvmb_builder_source(builder, source));
}

static PyObject *builder_constant(PyObject *Py_UNUSED(self), PyObject *arguments)
{
    tvmb_builder *builder;
    PyObject *elements;
    if (!PyArg_ParseTuple(arguments, "O&O", to_builder, &builder, &elements))
        return NULL;
    tvmb_tensor *tensor = wrap_value(elements, &(wrapping){0});
    if (!tensor)
        return NULL;
    tvmb_value value;
    tvmb_status status = tvmb_builder_constant(builder, tensor, &value);
    tvmb_tensor_release(tensor);
    return succeeded(status) ? describe_value(builder, value) : NULL;
}

bool parse_attributes(PyObject *tuple, tvmb_attribute attributes[MAX_ATTRIBUTES])
{
    Py_ssize_t count = PyTuple_Size(tuple);
    if (count > MAX_ATTRIBUTES)
        return raise_error(TVMB_INVALID_ARGUMENT, "no op has %zd attributes", count);
    for (Py_ssize_t i = 0; i < count; i++) {
        tvmb_values integers;
        if (!PyArg_ParseTuple(PyTuple_GetItem(tuple, i), "sO&dz", &attributes[i].name, to_integers,
                              &integers, &attributes[i].real, &attributes[i].word))
            return false;
        attributes[i].integers = integers.at;
        attributes[i].count = integers.count;
    }
    return true;
}

static PyObject *builder_op(PyObject *Py_UNUSED(self), PyObject *arguments)
{
    tvmb_builder *builder;
    const char *op;
    tvmb_values inputs, outputs;
    PyObject *tuple;
    tvmb_attribute attributes[MAX_ATTRIBUTES + 1] = {0};
    if (!PyArg_ParseTuple(arguments, "O&sO&O!", to_builder, &builder, &op, to_integers, &inputs,
                          &PyTuple_Type, &tuple) ||
        !parse_attributes(tuple, attributes) ||
        !succeeded(tvmb_builder_op(builder, op, inputs, attributes, &outputs)))
        return NULL;
    return describe_values(builder, outputs);
}

/* ---- Dimensions ---- */

static PyObject *builder_symbol(PyObject *Py_UNUSED(self), PyObject *arguments)
{
    tvmb_builder *builder;
    const char *name;
    tvmb_dim symbol;
    if (!PyArg_ParseTuple(arguments, "O&s", to_builder, &builder, &name))
        return NULL;
    return integer_or_error(tvmb_builder_symbol(builder, name, &symbol), &symbol);
}

static PyObject *builder_formula(PyObject *Py_UNUSED(self), PyObject *arguments)
{
    tvmb_builder *builder;
    const char *formula;
    tvmb_values operands;
    tvmb_dim result;
    if (!PyArg_ParseTuple(arguments, "O&sO&", to_builder, &builder, &formula, to_integers,
                          &operands))
        return NULL;
    return integer_or_error(
        tvmb_builder_formula(builder, formula, operands.at, operands.count, &result), &result);
}

static PyObject *builder_read(PyObject *Py_UNUSED(self), PyObject *arguments)
{
    tvmb_builder *builder;
    long long value, low, high;
    tvmb_dim result;
    if (!PyArg_ParseTuple(arguments, "O&LLL", to_builder, &builder, &value, &low, &high))
        return NULL;
    return integer_or_error(tvmb_builder_read(builder, value, low, high, &result), &result);
}

static PyObject *builder_check(PyObject *Py_UNUSED(self), PyObject *arguments)
{
    tvmb_builder *builder;
    int relation;
    const char *message;
    long long left, right;
    if (!PyArg_ParseTuple(arguments, "O&iLLs", to_builder, &builder, &relation, &left, &right,
                          &message))
        return NULL;
    return none_or_error(tvmb_builder_check(builder, relation, left, right, message));
}

/* ---- Branches and loops ---- */

/* An exception stays set while the builder unwinds, which runs no Python. */
static tvmb_status call_region(tvmb_builder *builder, tvmb_values parameters, PyObject *callable)
{
    PyObject *returned = PyObject_CallFunction(callable, "N", describe_values(builder, parameters));
    tvmb_values results;
    tvmb_status status = returned && to_integers(returned, &results)
                             ? tvmb_builder_yield(builder, results)
                             : status_of_callback();
    Py_XDECREF(returned);
    return status;
}

static tvmb_status call_first(tvmb_builder *builder, tvmb_values parameters, void *callables)
{
    return call_region(builder, parameters, ((PyObject **)callables)[0]);
}

static tvmb_status call_second(tvmb_builder *builder, tvmb_values parameters, void *callables)
{
    return call_region(builder, parameters, ((PyObject **)callables)[1]);
}

static PyObject *builder_if(PyObject *Py_UNUSED(self), PyObject *arguments)
{
    tvmb_builder *builder;
    long long condition;
    PyObject *branches[2];
    if (!PyArg_ParseTuple(arguments, "O&LOO", to_builder, &builder, &condition, &branches[0],
                          &branches[1]))
        return NULL;
    tvmb_values outputs;
    tvmb_status status =
        tvmb_builder_if(builder, condition, call_first, call_second, branches, &outputs);
    return succeeded(status) ? describe_values(builder, outputs) : NULL;
}

static PyObject *builder_while(PyObject *Py_UNUSED(self), PyObject *arguments)
{
    tvmb_builder *builder;
    long long condition;
    tvmb_values initial, outputs;
    PyObject *body;
    if (!PyArg_ParseTuple(arguments, "O&LO&O", to_builder, &builder, &condition, to_integers,
                          &initial, &body))
        return NULL;
    tvmb_status status =
        tvmb_builder_while(builder, condition, initial, call_first, &body, &outputs);
    return succeeded(status) ? describe_values(builder, outputs) : NULL;
}

PyMethodDef builder_functions[] = {
    {"builder_create", builder_create, METH_NOARGS},
    {"builder_finish", builder_finish, METH_O},
    {"builder_function", builder_function, METH_VARARGS},
    {"builder_metadata", builder_metadata, METH_VARARGS},
    {"builder_input", builder_input, METH_VARARGS},
    {"builder_output", builder_output, METH_VARARGS},
    {"builder_source", builder_source, METH_VARARGS},
    {"builder_constant", builder_constant, METH_VARARGS},
    {"builder_op", builder_op, METH_VARARGS},
    {"builder_symbol", builder_symbol, METH_VARARGS},
    {"builder_formula", builder_formula, METH_VARARGS},
    {"builder_read", builder_read, METH_VARARGS},
    {"builder_check", builder_check, METH_VARARGS},
    {"builder_if", builder_if, METH_VARARGS},
    {"builder_while", builder_while, METH_VARARGS},
    {NULL},
};
