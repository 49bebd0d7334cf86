/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * The calls that a training loop makes at every step, where ctypes would cost
 * more than the work. _compiled.pyi describes them.
 *
 * It needs only Python's headers: the caller gives it the library's functions.
 */

/* The buffer protocol joined the stable ABI in 3.11, unchanged from 3.10 */
#include <patchlevel.h>
#if PY_VERSION_HEX >= 0x030b0000
#define Py_LIMITED_API 0x030b0000
#endif

#include <Python.h>

#include <math.h>
#include <stdint.h>
#include <string.h>

/* As in ucx_replay/sample.h, whose structures only ever grow */
enum {
    MAX_FIELDS = 128
};

typedef struct {
    uint64_t field_mask;
    uint64_t flags;
    unsigned n_step;
    unsigned length;
    double gamma;
    double beta;
    const void *beta_address;
    void *outputs[4];
    const void *given_ids;
} batch_t;

/* ucs_status_t has one byte */
typedef int8_t (*add_t)(void *, const void *const *, size_t, void *);
typedef int8_t (*write_t)(void *, const void *const *, size_t, double);
typedef int8_t (*sample_t)(void *, size_t, void *const *, const batch_t *,
                           void *);
typedef int8_t (*update_t)(void *, size_t, const void *, const void *, void *);
typedef void (*destroy_t)(void *);

/* How long a writer's add may wait before Python can notice Ctrl-C */
#define WRITE_SECONDS 0.05

typedef struct {
    PyObject_HEAD void *handle;
    unsigned num_users; /* calls that are under way */
    int is_closed;
    destroy_t destroy;
    add_t add;
    write_t write;
    sample_t sample;
    update_t update;
    PyObject *get_stream;
} native_t;

static struct {
    PyObject *data_ptr, *dtype, *shape, *device, *is_contiguous;
} names;

static int native_enter(native_t *self)
{
    if (self->is_closed) {
        PyErr_SetString(PyExc_ValueError, "it has been closed");
        return 0;
    }

    ++self->num_users;
    return 1;
}

/* The last call to leave a closed object destroys it */
static void native_leave(native_t *self)
{
    void *handle = self->handle;
    PyThreadState *thread;

    if ((--self->num_users == 0) && self->is_closed && (handle != NULL)) {
        self->handle = NULL;
        thread       = PyEval_SaveThread();
        self->destroy(handle);
        PyEval_RestoreThread(thread);
    }
}

/* Evaluates a call of the library without the GIL, and gives its status */
#define NATIVE_CALL(_self, _call) \
    ({ \
        PyObject *_result = NULL; \
        if (native_enter(_self)) { \
            PyThreadState *_thread = PyEval_SaveThread(); \
            const int8_t _status   = (_call); \
            PyEval_RestoreThread(_thread); \
            native_leave(_self); \
            _result = PyLong_FromLong(_status); \
        } \
        _result; \
    })

/* Takes the reference to an int, which may be NULL after an error */
static int take_address(PyObject *number, void **address_p)
{
    *address_p = (number != NULL) ? PyLong_AsVoidPtr(number) : NULL;
    Py_XDECREF(number);
    return (*address_p != NULL) || !PyErr_Occurred();
}

static int to_address(PyObject *number, void *address_p)
{
    Py_INCREF(number);
    return take_address(number, address_p);
}

static int native_stream(const native_t *self, void **stream_p)
{
    *stream_p = NULL;
    return (self->get_stream == NULL) ||
           take_address(PyObject_CallNoArgs(self->get_stream), stream_p);
}

static PyObject *native_bind(native_t *self, PyObject *args)
{
    PyObject *get_stream;

    if (!PyArg_ParseTuple(args, "O&O&O&O&O&O", to_address, &self->destroy,
                          to_address, &self->add, to_address, &self->write,
                          to_address, &self->sample, to_address, &self->update,
                          &get_stream)) {
        return NULL;
    }

    self->get_stream = (get_stream == Py_None) ? NULL : Py_NewRef(get_stream);
    return PyLong_FromVoidPtr((void *)&self->handle);
}

static PyObject *native_close(native_t *self, PyObject *unused)
{
    self->is_closed = 1;
    ++self->num_users;
    native_leave(self);
    Py_RETURN_NONE;
}

static PyObject *native_call(native_t *self, PyObject *args)
{
    PyObject *function, *argument, *result;

    if (!PyArg_ParseTuple(args, "OO", &function, &argument) ||
        !native_enter(self)) {
        return NULL;
    }

    result = PyObject_CallFunction(function, "NO",
                                   PyLong_FromVoidPtr(self->handle), argument);
    native_leave(self);
    return result;
}

static PyObject *
native_add_values(native_t *self, const void *const *values, size_t num_steps)
{
    void *stream;

    if (self->write != NULL) {
        return NATIVE_CALL(self, self->write(self->handle, values, num_steps,
                                             WRITE_SECONDS));
    }

    return native_stream(self, &stream) ?
                   NATIVE_CALL(self, self->add(self->handle, values, num_steps,
                                               stream)) :
                   NULL;
}

static PyObject *native_extend(native_t *self, PyObject *args)
{
    const void *values[MAX_FIELDS];
    Py_ssize_t num_steps, i;
    PyObject *addresses;

    if (!PyArg_ParseTuple(args, "O!n", &PyList_Type, &addresses, &num_steps)) {
        return NULL;
    }

    for (i = 0; (i < PyList_Size(addresses)) && (i < MAX_FIELDS); ++i) {
        if (!to_address(PyList_GetItem(addresses, i), (void *)&values[i])) {
            return NULL;
        }
    }

    return native_add_values(self, values, num_steps);
}

/* A walk over a tree ends in one of these */
typedef enum {
    WALK_FAILED = -1, /* with an exception */
    WALK_DECLINED,    /* Python must handle the input, or say what is wrong */
    WALK_DONE
} walk_t;

typedef struct {
    const void *values[MAX_FIELDS];
    union {
        float real;
        long integer;
        char flag;
    } numbers[MAX_FIELDS];
    Py_buffer views[MAX_FIELDS];
    unsigned num_views;
} step_t;

/* The members of a leaf of a step's tree, which is a list */
enum {
    FIELD_INDEX,
    FIELD_FORMAT,
    FIELD_SHAPE,
    FIELD_CONVERT
};

/* Clears the exception that an absent key or an odd value gives */
static walk_t walk_decline(void)
{
    if (!PyErr_ExceptionMatches(PyExc_Exception)) {
        return WALK_FAILED;
    }

    PyErr_Clear();
    return WALK_DECLINED;
}

/* The shape has no axes of size 1, and the view's do not count */
static int view_fits(const Py_buffer *view, const char *format, PyObject *shape)
{
    const Py_ssize_t num_axes = PyTuple_Size(shape);
    int i, fits = (strcmp(view->format, format) == 0);
    Py_ssize_t axis = 0;

    for (i = 0; fits && (i < view->ndim); ++i) {
        if (view->shape[i] != 1) {
            fits = (axis < num_axes) &&
                   (view->shape[i] ==
                    PyLong_AsSsize_t(PyTuple_GetItem(shape, axis)));
            ++axis;
        }
    }

    return fits && (axis == num_axes);
}

/* Rewards, flags and actions mostly come as Python's own numbers. One that is
 * too large may leave an exception. */
static int step_take_number(step_t *step, Py_ssize_t index, const char *format,
                            PyObject *value)
{
    step->values[index] = &step->numbers[index];
    if ((*format == '?') && PyBool_Check(value)) {
        step->numbers[index].flag = (char)(value == Py_True);
        return 1;
    }

    if ((*format == 'f') && (PyFloat_Check(value) || PyLong_Check(value))) {
        step->numbers[index].real = (float)PyFloat_AsDouble(value);
        return isfinite(step->numbers[index].real);
    }

    if ((*format == 'l') && PyLong_Check(value)) {
        step->numbers[index].integer = PyLong_AsLong(value);
        return 1;
    }

    return 0;
}

static walk_t step_take_value(step_t *step, PyObject *field, PyObject *value)
{
    const Py_ssize_t index = PyLong_AsSsize_t(
            PyList_GetItem(field, FIELD_INDEX));
    const char *format = PyBytes_AsString(PyList_GetItem(field, FIELD_FORMAT));
    PyObject *shape    = PyList_GetItem(field, FIELD_SHAPE);
    Py_buffer *view    = &step->views[step->num_views];
    int result         = -1;
    PyObject *converted;

    if ((PyTuple_Size(shape) == 0) &&
        step_take_number(step, index, format, value) && !PyErr_Occurred()) {
        return WALK_DONE;
    }

    PyErr_Clear();
    if (PyObject_CheckBuffer(value)) {
        result = PyObject_GetBuffer(value, view,
                                    PyBUF_C_CONTIGUOUS | PyBUF_FORMAT);
        PyErr_Clear();
    }

    if ((result != 0) || !view_fits(view, format, shape)) {
        if (result == 0) {
            PyBuffer_Release(view);
        }

        converted = PyObject_CallFunctionObjArgs(PyList_GetItem(field,
                                                                FIELD_CONVERT),
                                                 value, NULL);
        if (converted == NULL) {
            return WALK_FAILED;
        }

        result = PyObject_GetBuffer(converted, view, PyBUF_C_CONTIGUOUS);
        Py_DECREF(converted);
        if (result != 0) {
            return walk_decline();
        }
    }

    step->values[index] = view->buf;
    ++step->num_views;
    return WALK_DONE;
}

/* NOLINTNEXTLINE(misc-no-recursion): only as deep as the example */
static walk_t step_take(step_t *step, PyObject *tree, PyObject *values)
{
    walk_t walk         = WALK_DONE;
    Py_ssize_t position = 0;
    PyObject *key, *node, *value;

    if (!PyDict_Check(values) || (PyDict_Size(values) != PyDict_Size(tree))) {
        return WALK_DECLINED;
    }

    while ((walk == WALK_DONE) && PyDict_Next(tree, &position, &key, &node)) {
        value = PyObject_GetItem(values, key);
        if (value == NULL) {
            return walk_decline();
        }

        walk = PyDict_Check(node) ? step_take(step, node, value) :
                                    step_take_value(step, node, value);
        Py_DECREF(value);
    }

    return walk;
}

static PyObject *walk_result(walk_t walk)
{
    return (walk == WALK_FAILED) ? NULL : Py_NewRef(Py_None);
}

static PyObject *native_add(native_t *self, PyObject *args)
{
    PyObject *tree, *values, *result;
    step_t step;
    walk_t walk;

    if (!PyArg_ParseTuple(args, "O!O", &PyDict_Type, &tree, &values)) {
        return NULL;
    }

    step.num_views = 0;
    walk           = step_take(&step, tree, values);
    result = (walk == WALK_DONE) ? native_add_values(self, step.values, 1) :
                                   walk_result(walk);
    while (step.num_views > 0) {
        PyBuffer_Release(&step.views[--step.num_views]);
    }

    return result;
}

/* The members of a leaf of a batch's tree, which is a list */
enum {
    OUTPUT_INDEX, /* from MAX_FIELDS on, among the batch's own outputs */
    OUTPUT_MAKE,
    OUTPUT_SHAPE,
    OUTPUT_DTYPE,
    OUTPUT_DEVICE
};

typedef struct {
    void *values[MAX_FIELDS];
    batch_t batch;
    PyObject *tensors; /* holds them during the call */
    int is_fresh;
} fill_t;

/* Takes the reference to "actual" */
static int is_equal(PyObject *actual, PyObject *expected)
{
    const int result = (actual != NULL) &&
                       (PyObject_RichCompareBool(actual, expected, Py_EQ) == 1);

    Py_XDECREF(actual);
    return result;
}

static int tensor_fits(PyObject *tensor, PyObject *output)
{
    return is_equal(PyObject_GetAttr(tensor, names.dtype),
                    PyList_GetItem(output, OUTPUT_DTYPE)) &&
           is_equal(PyObject_GetAttr(tensor, names.shape),
                    PyList_GetItem(output, OUTPUT_SHAPE)) &&
           is_equal(PyObject_GetAttr(tensor, names.device),
                    PyList_GetItem(output, OUTPUT_DEVICE)) &&
           is_equal(PyObject_CallMethodObjArgs(tensor, names.is_contiguous,
                                               NULL),
                    Py_True);
}

static walk_t fill_take_tensor(fill_t *fill, PyObject *output, PyObject *tensor)
{
    const Py_ssize_t index = PyLong_AsSsize_t(
            PyList_GetItem(output, OUTPUT_INDEX));

    if (!fill->is_fresh && !tensor_fits(tensor, output)) {
        return PyErr_Occurred() ? walk_decline() : WALK_DECLINED;
    }

    return (take_address(PyObject_CallMethodObjArgs(tensor, names.data_ptr,
                                                    NULL),
                         (index < MAX_FIELDS) ?
                                 &fill->values[index] :
                                 &fill->batch.outputs[index - MAX_FIELDS]) &&
            (PyList_Append(fill->tensors, tensor) == 0)) ?
                   WALK_DONE :
                   WALK_FAILED;
}

/* NOLINTNEXTLINE(misc-no-recursion): only as deep as the example */
static walk_t fill_take(fill_t *fill, PyObject *tree, PyObject *batch)
{
    walk_t walk         = WALK_DONE;
    Py_ssize_t position = 0;
    PyObject *key, *node, *item;

    while ((walk == WALK_DONE) && PyDict_Next(tree, &position, &key, &node)) {
        item = !fill->is_fresh ?
                       PyObject_GetItem(batch, key) :
               PyDict_Check(node) ?
                       PyDict_New() :
                       PyObject_CallNoArgs(PyList_GetItem(node, OUTPUT_MAKE));
        if (item == NULL) {
            return fill->is_fresh ? WALK_FAILED : walk_decline();
        }

        if (fill->is_fresh && (PyDict_SetItem(batch, key, item) != 0)) {
            walk = WALK_FAILED;
        } else {
            walk = PyDict_Check(node) ? fill_take(fill, node, item) :
                                        fill_take_tensor(fill, node, item);
        }
        Py_DECREF(item);
    }

    return walk;
}

static PyObject *native_sample(native_t *self, PyObject *args)
{
    PyObject *tree, *batch, *on_refill, *result = NULL;
    fill_t fill = {0};
    Py_ssize_t count;
    void *stream;
    walk_t walk;

    if (!PyArg_ParseTuple(args, "(O!nKKII)ddO&O&OO", &PyDict_Type, &tree,
                          &count, &fill.batch.field_mask, &fill.batch.flags,
                          &fill.batch.n_step, &fill.batch.length,
                          &fill.batch.gamma, &fill.batch.beta, to_address,
                          &fill.batch.beta_address, to_address,
                          &fill.batch.given_ids, &batch, &on_refill) ||
        ((fill.tensors = PyList_New(0)) == NULL)) {
        return NULL;
    }

    fill.is_fresh = (on_refill == Py_None);
    walk          = fill_take(&fill, tree, batch);
    if ((walk == WALK_DONE) && !fill.is_fresh) {
        result = PyObject_CallFunctionObjArgs(on_refill, fill.tensors, NULL);
        walk   = (result != NULL) ? WALK_DONE : WALK_FAILED;
        Py_CLEAR(result);
    }

    if (walk != WALK_DONE) {
        result = walk_result(walk);
    } else if (native_stream(self, &stream)) {
        result = NATIVE_CALL(self,
                             self->sample(self->handle, count, fill.values,
                                          &fill.batch, stream));
    }

    Py_DECREF(fill.tensors);
    return result;
}

static PyObject *native_update(native_t *self, PyObject *args)
{
    void *ids, *priorities, *stream;
    Py_ssize_t count;

    return (PyArg_ParseTuple(args, "nO&O&", &count, to_address, &ids,
                             to_address, &priorities) &&
            native_stream(self, &stream)) ?
                   NATIVE_CALL(self, self->update(self->handle, count, ids,
                                                  priorities, stream)) :
                   NULL;
}

static void native_dealloc(native_t *self)
{
    PyTypeObject *type = Py_TYPE((PyObject *)self);

    Py_DECREF(native_close(self, NULL));
    Py_XDECREF(self->get_stream);
    PyObject_Free(self);
    Py_DECREF(type);
}

#define NATIVE_METHOD(_name, _flags) \
    {#_name, (PyCFunction)native_##_name, _flags, NULL}

static PyMethodDef native_methods[] = {
    NATIVE_METHOD(add, METH_VARARGS),    NATIVE_METHOD(bind, METH_VARARGS),
    NATIVE_METHOD(call, METH_VARARGS),   NATIVE_METHOD(close, METH_NOARGS),
    NATIVE_METHOD(extend, METH_VARARGS), NATIVE_METHOD(sample, METH_VARARGS),
    NATIVE_METHOD(update, METH_VARARGS), {0}};

static PyType_Slot native_slots[] = {{Py_tp_methods, native_methods},
                                     {Py_tp_dealloc, (void *)native_dealloc},
                                     {0}};

static PyType_Spec native_spec = {.name      = "ucx_replay._compiled.Native",
                                  .basicsize = sizeof(native_t),
                                  .flags     = Py_TPFLAGS_DEFAULT,
                                  .slots     = native_slots};

static PyModuleDef module_def = {.m_base = PyModuleDef_HEAD_INIT,
                                 .m_name = "ucx_replay._compiled",
                                 .m_size = -1};

PyMODINIT_FUNC PyInit__compiled(void);

PyMODINIT_FUNC PyInit__compiled(void)
{
    PyObject *module = PyModule_Create(&module_def);
    PyObject *type   = PyType_FromSpec(&native_spec);

    names.data_ptr      = PyUnicode_InternFromString("data_ptr");
    names.dtype         = PyUnicode_InternFromString("dtype");
    names.shape         = PyUnicode_InternFromString("shape");
    names.device        = PyUnicode_InternFromString("device");
    names.is_contiguous = PyUnicode_InternFromString("is_contiguous");
    if (PyErr_Occurred() ||
        (PyModule_AddObjectRef(module, "Native", type) != 0)) {
        Py_CLEAR(module);
    }

    Py_XDECREF(type);
    return module;
}
