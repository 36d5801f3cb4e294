/* Tensors to and from other libraries, through the DLPack protocol. */
#include "tools/python/extension.h"

#include "tools/python/dlpack_abi.h"

/* A consumer renames the capsule, to say that calling the deleter has become its job. */
static const char versioned_name[] = "dltensor_versioned";
static const char used_versioned_name[] = "used_dltensor_versioned";
static const char legacy_name[] = "dltensor";
static const char used_legacy_name[] = "used_dltensor";

static void release_versioned(void *owner)
{
    dlpack_versioned *managed = owner;
    if (managed->deleter)
        managed->deleter(managed);
}

static void release_legacy(void *owner)
{
    dlpack_legacy *managed = owner;
    if (managed->deleter)
        managed->deleter(managed);
}

/* ---- Export ---- */

typedef struct exported {
    dlpack_versioned versioned;
    dlpack_legacy legacy;
    tvmb_tensor *tensor;
} exported;

static void free_exported(exported *export)
{
    tvmb_tensor_release(export->tensor);
    free(export);
}

static void delete_versioned(dlpack_versioned *managed)
{
    free_exported(managed->context);
}

static void delete_legacy(dlpack_legacy *managed)
{
    free_exported(managed->context);
}

static void destroy_capsule(PyObject *capsule)
{
    if (PyCapsule_IsValid(capsule, versioned_name))
        release_versioned(PyCapsule_GetPointer(capsule, versioned_name));
    else if (PyCapsule_IsValid(capsule, legacy_name))
        release_legacy(PyCapsule_GetPointer(capsule, legacy_name));
}

/* Takes over the reference to `tensor`. */
static PyObject *make_capsule(tvmb_tensor *tensor, bool versioned, uint64_t flags)
{
    exported *export = malloc(sizeof *export);
    if (!export) {
        tvmb_tensor_release(tensor);
        return PyErr_NoMemory();
    }
    tvmb_dtype dtype = tvmb_tensor_dtype(tensor);
    dlpack_tensor description = {
        .data = tvmb_tensor_data(tensor),
        .device_type = DLPACK_CPU,
        .rank = tvmb_tensor_rank(tensor),
        .code = element_type_of(dtype)->dlpack_code,
        .bits = (uint8_t)(tvmb_dtype_size(dtype) * 8),
        .lanes = 1,
        .shape = (int64_t *)tvmb_tensor_shape(tensor),
        .strides = (int64_t *)tvmb_tensor_strides(tensor),
    };
    *export = (exported){
        .versioned = {DLPACK_MAJOR, DLPACK_MINOR, export, delete_versioned, flags, description},
        .legacy = {description, export, delete_legacy},
        .tensor = tensor,
    };
    PyObject *capsule = versioned
                            ? PyCapsule_New(&export->versioned, versioned_name, destroy_capsule)
                            : PyCapsule_New(&export->legacy, legacy_name, destroy_capsule);
    if (!capsule)
        free_exported(export);
    return capsule;
}

static tvmb_tensor *copy_to_host(const tvmb_tensor *tensor)
{
    tvmb_dtype dtype = tvmb_tensor_dtype(tensor);
    size_t size = (size_t)tvmb_tensor_element_count(tensor) * tvmb_dtype_size(dtype);
    tvmb_tensor *copy = NULL;
    if (succeeded(tvmb_tensor_create(dtype, tvmb_tensor_rank(tensor), tvmb_tensor_shape(tensor),
                                     &copy)) &&
        succeeded(tvmb_tensor_read(tensor, tvmb_tensor_data(copy), size)))
        return copy;
    tvmb_tensor_release(copy);
    return NULL;
}

/* Leaves `*first` alone for None. */
static bool first_of_pair(PyObject *pair, int *first)
{
    int second;
    return pair == Py_None || PyArg_Parse(pair, "(ii)", first, &second);
}

PyObject *dlpack_export(PyObject *self, PyObject *arguments, PyObject *keywords)
{
    static char *names[] = {"stream", "max_version", "dl_device", "copy", NULL};
    PyObject *stream = Py_None;
    PyObject *version = Py_None;
    PyObject *device = Py_None;
    int copy = false;
    int major = 0;
    int device_type = DLPACK_CPU;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "|$OOOp:__dlpack__", names, &stream,
                                     &version, &device, &copy) ||
        !first_of_pair(version, &major) || !first_of_pair(device, &device_type))
        return NULL;
    if (device_type != DLPACK_CPU)
        return PyErr_Format(PyExc_BufferError, "the tensor can be exported only to the CPU");

    const tensor_object *object = (tensor_object *)self;
    bool versioned = major >= DLPACK_MAJOR;
    if (copy) {
        tvmb_tensor *tensor = copy_to_host(object->tensor);
        return tensor ? make_capsule(tensor, versioned, DLPACK_IS_COPIED) : NULL;
    }
    if (object->read_only && !versioned)
        return PyErr_Format(PyExc_BufferError, "DLPack before 1.0 cannot mark a tensor read-only");
    return make_capsule(tvmb_tensor_retain(object->tensor), versioned,
                        object->read_only ? DLPACK_READ_ONLY : 0);
}

PyObject *dlpack_export_device(PyObject *Py_UNUSED(self), PyObject *Py_UNUSED(unused))
{
    return Py_BuildValue("ii", DLPACK_CPU, 0);
}

/* ---- Import ---- */

static PyObject *request_capsule(PyObject *producer)
{
    PyObject *method = PyObject_GetAttrString(producer, "__dlpack__");
    PyObject *arguments = method ? PyTuple_New(0) : NULL;
    PyObject *keywords =
        arguments ? Py_BuildValue("{s(ii)}", "max_version", DLPACK_MAJOR, DLPACK_MINOR) : NULL;
    PyObject *capsule = keywords ? PyObject_Call(method, arguments, keywords) : NULL;
    if (keywords && !capsule && PyErr_ExceptionMatches(PyExc_TypeError)) {
        PyErr_Clear(); /* a producer from before 1.0 */
        capsule = PyObject_CallNoArgs(method);
    }
    Py_XDECREF(keywords);
    Py_XDECREF(arguments);
    Py_XDECREF(method);
    return capsule;
}

/* PyTorch exports no tensor that requires a gradient, such as a parameter, until it is detached. */
static PyObject *request_capsule_to_read(PyObject *producer)
{
    bool detaches = PyObject_HasAttrString(producer, "detach");
    PyObject *capsule = request_capsule(producer);
    if (capsule || !detaches || !PyErr_ExceptionMatches(PyExc_BufferError))
        return capsule;
    PyErr_Clear();
    PyObject *detached = PyObject_CallMethod(producer, "detach", NULL);
    capsule = detached ? request_capsule(detached) : NULL;
    Py_XDECREF(detached);
    return capsule;
}

/* Fills in who owns the memory, and returns its description. */
static const dlpack_tensor *open_capsule(PyObject *capsule, tvmb_buffer *buffer)
{
    if (!PyCapsule_IsValid(capsule, versioned_name)) {
        dlpack_legacy *legacy = PyCapsule_GetPointer(capsule, legacy_name);
        buffer->owner = legacy;
        buffer->release = release_legacy;
        return legacy ? &legacy->tensor : NULL;
    }
    dlpack_versioned *versioned = PyCapsule_GetPointer(capsule, versioned_name);
    if (versioned->major != DLPACK_MAJOR) {
        raise_error(TVMB_UNSUPPORTED, "DLPack %u is not supported", versioned->major);
        return NULL;
    }
    buffer->owner = versioned;
    buffer->release = release_versioned;
    buffer->read_only = versioned->flags & DLPACK_READ_ONLY;
    return &versioned->tensor;
}

static bool describe(const dlpack_tensor *source, tvmb_buffer *buffer)
{
    if (source->device_type != DLPACK_CPU && source->device_type != DLPACK_CUDA_HOST) {
        raise_error(TVMB_UNSUPPORTED, "the tensor is on DLPack device type %d; move it to the CPU",
                    source->device_type);
        return false;
    }
    buffer->dtype = source->lanes == 1 ? dtype_from_dlpack(source->code, source->bits) : 0;
    if (!buffer->dtype) {
        raise_error(TVMB_UNSUPPORTED, "tvmb has no dtype for DLPack type %d of %d bits",
                    source->code, source->bits * source->lanes);
        return false;
    }
    buffer->data = source->data ? (char *)source->data + source->byte_offset : NULL;
    buffer->rank = source->rank;
    buffer->shape = source->shape;
    buffer->strides = source->strides;
    return true;
}

/* Weights that are mapped from a file may lie at any address. */
static bool needs_aligning(const tvmb_buffer *buffer)
{
    return (uintptr_t)buffer->data % tvmb_dtype_size(buffer->dtype) != 0 && buffer->rank >= 0 &&
           buffer->rank < TVMB_MAX_RANK;
}

/* Reads the elements as bytes, along one more axis. */
static tvmb_tensor *aligned_copy(const tvmb_buffer *buffer)
{
    size_t size = tvmb_dtype_size(buffer->dtype);
    int64_t shape[TVMB_MAX_RANK];
    int64_t strides[TVMB_MAX_RANK];
    for (int axis = 0; axis < buffer->rank; axis++) {
        shape[axis] = buffer->shape[axis];
        strides[axis] = buffer->strides ? (int64_t)((uint64_t)buffer->strides[axis] * size) : 0;
    }
    shape[buffer->rank] = (int64_t)size;
    strides[buffer->rank] = 1;
    tvmb_buffer as_bytes = {
        .size = sizeof as_bytes,
        .data = buffer->data,
        .dtype = TVMB_U8,
        .rank = buffer->rank + 1,
        .shape = shape,
        .strides = buffer->strides ? strides : NULL,
    };
    tvmb_tensor *bytes = NULL;
    tvmb_tensor *copy = NULL;
    if (succeeded(tvmb_tensor_wrap(&as_bytes, &bytes)) &&
        succeeded(tvmb_tensor_create(buffer->dtype, buffer->rank, shape, &copy)) &&
        !succeeded(tvmb_tensor_read(bytes, tvmb_tensor_data(copy),
                                    (size_t)tvmb_tensor_element_count(bytes)))) {
        tvmb_tensor_release(copy);
        copy = NULL;
    }
    tvmb_tensor_release(bytes);
    return copy;
}

tvmb_tensor *dlpack_import(PyObject *producer, bool may_copy, bool *read_only)
{
    PyObject *(*request)(PyObject *) = may_copy ? request_capsule_to_read : request_capsule;
    PyObject *capsule = PyCapsule_CheckExact(producer) ? Py_NewRef(producer) : request(producer);
    if (!capsule)
        return NULL;
    tvmb_buffer buffer = {.size = sizeof buffer};
    tvmb_tensor *tensor = NULL;
    const dlpack_tensor *source = open_capsule(capsule, &buffer);
    bool described = source && describe(source, &buffer);
    if (described && may_copy && needs_aligning(&buffer))
        tensor = aligned_copy(&buffer);
    else if (described && succeeded(tvmb_tensor_wrap(&buffer, &tensor)))
        PyCapsule_SetName(capsule, buffer.release == release_legacy ? used_legacy_name
                                                                    : used_versioned_name);
    Py_DECREF(capsule);
    *read_only = buffer.read_only;
    return tensor;
}
