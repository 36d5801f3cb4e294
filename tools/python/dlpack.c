/* Tensors to and from other libraries, through Python's DLPack protocol: capsules, streams, and
 * peers from before DLPack 1.0. */
#include "tools/python/extension.h"

#include "vm/dlpack_abi.h"

/* What `stream` may be in `__dlpack__`, besides the address of a CUDA stream. */
enum {
    DLPACK_NO_STREAM = -1,
    DLPACK_LEGACY_STREAM = 1,
    DLPACK_PER_THREAD_STREAM = 2
};

typedef struct dlpack_legacy {
    dlpack_tensor tensor;
    void *context;
    void (*deleter)(struct dlpack_legacy *self);
} dlpack_legacy;

/* A consumer renames the capsule, to say that calling the deleter has become its job. */
static const char versioned_name[] = "dltensor_versioned";
static const char used_versioned_name[] = "used_dltensor_versioned";
static const char legacy_name[] = "dltensor";
static const char used_legacy_name[] = "used_dltensor";

static void release_legacy(void *owner)
{
    dlpack_legacy *managed = owner;
    if (managed->deleter)
        managed->deleter(managed);
}

void *stream_numbered(uintptr_t number)
{
    return (void *)(number ? number : DLPACK_LEGACY_STREAM); /* NOLINT(performance-no-int-to-ptr) */
}

/* ---- Export ---- */

typedef struct exported {
    dlpack_versioned versioned;
    dlpack_legacy legacy;
    tvmb_tensor *tensor;
    dlpack_versioned *holder; /* of the tensor */
    void *stream; /* the consumer's, which may be reading until the end; NULL for none */
} exported;

static void free_exported(exported *export)
{
    if (export->stream) /* if this fails the GPU has, which the VM's next call reports */
        tvmb_status_free(tvmb_tensor_end_use(export->tensor, export->stream));
    dlpack_release(export->holder);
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
        dlpack_release(PyCapsule_GetPointer(capsule, versioned_name));
    else if (PyCapsule_IsValid(capsule, legacy_name))
        release_legacy(PyCapsule_GetPointer(capsule, legacy_name));
}

typedef struct dlpack_device {
    int type;
    int id;
} dlpack_device;

static dlpack_device device_of(const tvmb_tensor *tensor)
{
    int gpu = gpu_of(tensor);
    return gpu < 0 ? (dlpack_device){DLPACK_CPU, 0} : (dlpack_device){DLPACK_CUDA, gpu};
}

/* Takes over the reference to `tensor`. */
static PyObject *make_capsule(tvmb_tensor *tensor, void *stream, bool versioned, uint64_t flags)
{
    dlpack_versioned *holder;
    tvmb_status status = tvmb_tensor_to_dlpack(tensor, &holder);
    tvmb_tensor_release(tensor);
    if (!succeeded(status))
        return NULL;
    exported *export = malloc(sizeof *export);
    if (!export) {
        dlpack_release(holder);
        return PyErr_NoMemory();
    }
    *export = (exported){
        .versioned = {holder->major, holder->minor, export, delete_versioned, flags,
                      holder->tensor},
        .legacy = {holder->tensor, export, delete_legacy},
        .tensor = tensor,
        .holder = holder,
        .stream = stream,
    };
    PyObject *capsule = versioned
                            ? PyCapsule_New(&export->versioned, versioned_name, destroy_capsule)
                            : PyCapsule_New(&export->legacy, legacy_name, destroy_capsule);
    if (!capsule)
        free_exported(export);
    return capsule;
}

/* Leaves both alone for None. */
static bool parse_pair(PyObject *pair, int *first, int *second)
{
    return pair == Py_None || PyArg_Parse(pair, "(ii)", first, second);
}

/* Gives NULL if the consumer wants no ordering. The per-thread stream is refused because any thread
 * may call the deleter. */
static bool parse_stream(PyObject *given, void **stream)
{
    long long number = given == Py_None ? DLPACK_LEGACY_STREAM : PyLong_AsLongLong(given);
    if (PyErr_Occurred())
        return false;
    if (number < DLPACK_NO_STREAM || number == 0 || number == DLPACK_PER_THREAD_STREAM) {
        PyErr_Format(PyExc_BufferError,
                     "stream is %R, but must be -1, 1 or the address of a CUDA stream", given);
        return false;
    }
    *stream = number == DLPACK_NO_STREAM ? NULL : stream_numbered((uintptr_t)number);
    return true;
}

static PyObject *export_in_place(const tensor_object *object, PyObject *consumer, bool versioned)
{
    if (object->read_only && !versioned)
        return PyErr_Format(PyExc_BufferError, "DLPack before 1.0 cannot mark a tensor read-only");
    void *stream = NULL;
    if (gpu_of(object->tensor) >= 0 && !parse_stream(consumer, &stream))
        return NULL;
    if (stream && !succeeded(tvmb_tensor_begin_use(object->tensor, stream)))
        return NULL;
    return make_capsule(tvmb_tensor_retain(object->tensor), stream, versioned,
                        object->read_only ? DLPACK_READ_ONLY : 0);
}

PyObject *dlpack_export(PyObject *self, PyObject *arguments, PyObject *keywords)
{
    static char *names[] = {"stream", "max_version", "dl_device", "copy", NULL};
    const tensor_object *object = (tensor_object *)self;
    PyObject *stream = Py_None;
    PyObject *version = Py_None;
    PyObject *device = Py_None;
    PyObject *copy = Py_None;
    int major = 0;
    int minor = 0;
    dlpack_device home = device_of(object->tensor);
    dlpack_device wanted = home;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "|$OOOO:__dlpack__", names, &stream,
                                     &version, &device, &copy) ||
        !parse_pair(version, &major, &minor) || !parse_pair(device, &wanted.type, &wanted.id))
        return NULL;
    if (wanted.type != DLPACK_CPU && (wanted.type != home.type || wanted.id != home.id))
        return PyErr_Format(PyExc_BufferError,
                            "the tensor can be exported only to its own device or the CPU");
    bool moves = wanted.type != home.type;
    int copies = copy == Py_None ? moves : PyObject_IsTrue(copy);
    if (copies < 0)
        return NULL;
    if (moves && !copies)
        return PyErr_Format(PyExc_BufferError, "the tensor cannot reach the CPU without a copy");

    bool versioned = major >= DLPACK_MAJOR;
    if (!copies)
        return export_in_place(object, stream, versioned);
    tvmb_tensor *made =
        copy_tensor(object->tensor, moves ? NULL : tvmb_tensor_device(object->tensor));
    return made ? make_capsule(made, NULL, versioned, DLPACK_IS_COPIED) : NULL;
}

PyObject *dlpack_export_device(PyObject *self, PyObject *Py_UNUSED(unused))
{
    dlpack_device device = device_of(((tensor_object *)self)->tensor);
    return Py_BuildValue("ii", device.type, device.id);
}

/* ---- Import ---- */

/* The `stream` to name to a producer. One on the CPU accepts only None, which to one on a GPU is
 * the legacy default stream. */
static PyObject *stream_argument(PyObject *producer, void *stream)
{
    if (!stream)
        Py_RETURN_NONE;
    dlpack_device device = {0};
    PyObject *pair = PyObject_CallMethod(producer, "__dlpack_device__", NULL);
    bool told = pair && parse_pair(pair, &device.type, &device.id);
    Py_XDECREF(pair);
    if (!told)
        return NULL;
    return device.type == DLPACK_CUDA ? PyLong_FromVoidPtr(stream) : Py_NewRef(Py_None);
}

static PyObject *request_capsule(PyObject *producer, void *stream)
{
    PyObject *method = PyObject_GetAttrString(producer, "__dlpack__");
    PyObject *arguments = method ? PyTuple_New(0) : NULL;
    PyObject *keywords =
        arguments ? Py_BuildValue("{sNs(ii)}", "stream", stream_argument(producer, stream),
                                  "max_version", DLPACK_MAJOR, DLPACK_MINOR)
                  : NULL;
    PyObject *capsule = keywords ? PyObject_Call(method, arguments, keywords) : NULL;
    if (keywords && !capsule && PyErr_ExceptionMatches(PyExc_TypeError)) {
        PyErr_Clear(); /* a producer from before 1.0 */
        if (PyDict_DelItemString(keywords, "max_version") == 0)
            capsule = PyObject_Call(method, arguments, keywords);
    }
    Py_XDECREF(keywords);
    Py_XDECREF(arguments);
    Py_XDECREF(method);
    return capsule;
}

/* PyTorch exports no tensor that requires a gradient, such as a parameter, until it is detached. */
static PyObject *request_capsule_to_read(PyObject *producer, void *stream)
{
    bool detaches = PyObject_HasAttrString(producer, "detach");
    PyObject *capsule = request_capsule(producer, stream);
    if (capsule || !detaches || !PyErr_ExceptionMatches(PyExc_BufferError))
        return capsule;
    PyErr_Clear();
    PyObject *detached = PyObject_CallMethod(producer, "detach", NULL);
    capsule = detached ? request_capsule(detached, stream) : NULL;
    Py_XDECREF(detached);
    return capsule;
}

/* Weights that are mapped from a file may lie at any address. */
static bool needs_aligning(const dlpack_tensor *source)
{
    return source->lanes == 1 && dtype_from_dlpack(source->code, source->bits) &&
           ((uintptr_t)source->data + source->byte_offset) % (source->bits / 8) != 0 &&
           source->rank >= 0 && source->rank < TVMB_MAX_RANK;
}

/* Reads the elements as bytes, along one more axis. */
static tvmb_tensor *aligned_copy(const dlpack_tensor *source)
{
    tvmb_dtype dtype = dtype_from_dlpack(source->code, source->bits);
    size_t size = tvmb_dtype_size(dtype);
    int64_t shape[TVMB_MAX_RANK];
    int64_t strides[TVMB_MAX_RANK];
    for (int axis = 0; axis < source->rank; axis++) {
        shape[axis] = source->shape[axis];
        strides[axis] = source->strides ? (int64_t)((uint64_t)source->strides[axis] * size) : 0;
    }
    shape[source->rank] = (int64_t)size;
    strides[source->rank] = 1;
    dlpack_versioned as_bytes = {DLPACK_MAJOR, .tensor = *source};
    as_bytes.tensor.code = DLPACK_UINT;
    as_bytes.tensor.bits = 8;
    as_bytes.tensor.rank++;
    as_bytes.tensor.shape = shape;
    as_bytes.tensor.strides = source->strides ? strides : NULL;

    tvmb_tensor *bytes = NULL;
    tvmb_tensor *copy = NULL;
    if (succeeded(tvmb_tensor_from_dlpack(&as_bytes, &bytes)) &&
        succeeded(tvmb_tensor_create(dtype, source->rank, shape, &copy)) &&
        !succeeded(tvmb_tensor_read(bytes, tvmb_tensor_data(copy),
                                    (size_t)tvmb_tensor_element_count(bytes)))) {
        tvmb_tensor_release(copy);
        copy = NULL;
    }
    tvmb_tensor_release(bytes);
    return copy;
}

/* The tensor takes `managed` over, and the capsule is renamed to say so. */
static tvmb_tensor *consume(PyObject *capsule, dlpack_versioned *managed, const char *used_name)
{
    tvmb_tensor *tensor;
    if (succeeded(tvmb_tensor_from_dlpack(managed, &tensor)))
        PyCapsule_SetName(capsule, used_name);
    return tensor;
}

static tvmb_tensor *import_versioned(PyObject *capsule, bool may_copy, bool *read_only)
{
    dlpack_versioned *managed = PyCapsule_GetPointer(capsule, versioned_name);
    bool is_known = managed->major == DLPACK_MAJOR;
    *read_only = is_known && (managed->flags & DLPACK_READ_ONLY);
    if (is_known && may_copy && needs_aligning(&managed->tensor))
        return aligned_copy(&managed->tensor);
    return consume(capsule, managed, used_versioned_name);
}

static void delete_upgraded(dlpack_versioned *upgraded)
{
    release_legacy(upgraded->context);
    free(upgraded);
}

static tvmb_tensor *import_legacy(PyObject *capsule, bool may_copy)
{
    dlpack_legacy *legacy = PyCapsule_GetPointer(capsule, legacy_name);
    if (!legacy)
        return NULL;
    if (may_copy && needs_aligning(&legacy->tensor))
        return aligned_copy(&legacy->tensor);
    dlpack_versioned *upgraded = malloc(sizeof *upgraded);
    if (!upgraded) {
        PyErr_NoMemory();
        return NULL;
    }
    *upgraded = (dlpack_versioned){DLPACK_MAJOR, 0, legacy, delete_upgraded, 0, legacy->tensor};
    tvmb_tensor *tensor = consume(capsule, upgraded, used_legacy_name);
    if (!tensor)
        free(upgraded);
    return tensor;
}

tvmb_tensor *dlpack_import(PyObject *producer, bool may_copy, wrapping *request)
{
    PyObject *(*ask)(PyObject *, void *) = may_copy ? request_capsule_to_read : request_capsule;
    PyObject *capsule =
        PyCapsule_CheckExact(producer) ? Py_NewRef(producer) : ask(producer, request->stream);
    if (!capsule)
        return NULL;
    request->read_only = false;
    tvmb_tensor *tensor = PyCapsule_IsValid(capsule, versioned_name)
                              ? import_versioned(capsule, may_copy, &request->read_only)
                              : import_legacy(capsule, may_copy);
    Py_DECREF(capsule);
    return tensor;
}
