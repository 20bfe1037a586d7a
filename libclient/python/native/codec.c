#include "libclient/python/native/codec.h"

#include "common/util.h"
#include "libclient/python/native/block.h"

#include <endian.h>

#define MOST_DEPTH 3
#define WORD sizeof(uint64_t)
#define ALIGNMENT 16     /* of a pickle's buffers, from the start of the value */
#define BORROW_BYTES MIB /* smaller buffers are copied, and so stay writable */
#define NOT_PLAIN SIZE_MAX

enum tag {
    TAG_NONE,
    TAG_FALSE,
    TAG_TRUE,
    TAG_INT,    /* a word */
    TAG_FLOAT,  /* a word */
    TAG_BYTES,  /* a word, and that many bytes */
    TAG_TEXT,   /* the same, in ASCII */
    TAG_TUPLE,  /* a byte, and that many values */
    TAG_PICKLE, /* a word and the pickle; then for each buffer a word, padding and its bytes */
};

static PyObject *loads, *loads_keywords;

int codec_init(void)
{
    PyObject *pickle = PyImport_ImportModule("pickle");
    loads = pickle ? PyObject_GetAttrString(pickle, "loads") : NULL;
    loads_keywords = loads ? Py_BuildValue("(s)", "buffers") : NULL;
    Py_XDECREF(pickle);
    return loads_keywords ? PyType_Ready(&block_type) : -1;
}

PyObject *codec_catch(void)
{
    PyObject *type, *exception, *traceback;
    PyErr_Fetch(&type, &exception, &traceback);
    PyErr_NormalizeException(&type, &exception, &traceback);
    if (traceback)
        PyException_SetTraceback(exception, traceback);
    Py_XDECREF(type);
    Py_XDECREF(traceback);
    return exception;
}

/* ---- Writing ---- */

static size_t plain_size(PyObject *value, int depth)
{
    int overflow = 0;
    if (PyLong_CheckExact(value))
        return PyLong_AsLongLongAndOverflow(value, &overflow) == -1 && overflow ? NOT_PLAIN
                                                                                : 1 + WORD;
    if (PyFloat_CheckExact(value))
        return 1 + WORD;
    if (PyBytes_CheckExact(value))
        return 1 + WORD + (size_t)PyBytes_GET_SIZE(value);
    if (PyUnicode_CheckExact(value) && PyUnicode_IS_COMPACT_ASCII(value))
        return 1 + WORD + (size_t)PyUnicode_GET_LENGTH(value);
    if (value == Py_None || PyBool_Check(value))
        return 1;
    if (!PyTuple_CheckExact(value) || PyTuple_GET_SIZE(value) > UINT8_MAX || depth == MOST_DEPTH)
        return NOT_PLAIN;
    size_t size = 2;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(value); i++) {
        const size_t item = plain_size(PyTuple_GET_ITEM(value, i), depth + 1);
        if (item == NOT_PLAIN)
            return NOT_PLAIN;
        size += item;
    }
    return size;
}

static uint8_t *put_word(uint8_t *to, uint64_t word)
{
    word = htole64(word);
    return mempcpy(to, &word, WORD);
}

static uint8_t *put_tagged(uint8_t *to, enum tag tag, uint64_t word)
{
    *to = tag;
    return put_word(to + 1, word);
}

static uint8_t *put_run(uint8_t *to, enum tag tag, const void *data, Py_ssize_t size)
{
    return mempcpy(put_tagged(to, tag, (uint64_t)size), data, (size_t)size);
}

static uint8_t *put_plain(uint8_t *to, PyObject *value)
{
    if (PyLong_CheckExact(value))
        return put_tagged(to, TAG_INT, (uint64_t)PyLong_AsLongLong(value));
    if (PyFloat_CheckExact(value)) {
        uint64_t bits;
        memcpy(&bits, &(double){PyFloat_AS_DOUBLE(value)}, WORD);
        return put_tagged(to, TAG_FLOAT, bits);
    }
    if (PyBytes_CheckExact(value))
        return put_run(to, TAG_BYTES, PyBytes_AS_STRING(value), PyBytes_GET_SIZE(value));
    if (PyUnicode_CheckExact(value))
        return put_run(to, TAG_TEXT, PyUnicode_DATA(value), PyUnicode_GET_LENGTH(value));
    if (!PyTuple_CheckExact(value)) {
        *to = value == Py_None ? TAG_NONE : value == Py_True ? TAG_TRUE : TAG_FALSE;
        return to + 1;
    }
    *to++ = TAG_TUPLE;
    *to++ = (uint8_t)PyTuple_GET_SIZE(value);
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(value); i++)
        to = put_plain(to, PyTuple_GET_ITEM(value, i));
    return to;
}

static size_t padding_at(size_t offset)
{
    return -offset % ALIGNMENT;
}

/* Moves `*offset` past the pieces, and writes them unless `to` is NULL. */
static int put_pieces(uint8_t *to, size_t *offset, PyObject *pieces, bool framed)
{
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(pieces); i++) {
        Py_buffer view;
        if (PyObject_GetBuffer(PyList_GET_ITEM(pieces, i), &view, PyBUF_ANY_CONTIGUOUS) != 0)
            return -1;
        if (framed) {
            const size_t padding = padding_at(*offset + WORD);
            if (to)
                memset(put_word(to + *offset, (uint64_t)view.len), 0, padding);
            *offset += WORD + padding;
        }
        if (to && view.len)
            memcpy(to + *offset, view.buf, (size_t)view.len);
        *offset += (size_t)view.len;
        PyBuffer_Release(&view);
    }
    return 0;
}

typedef uint8_t *(*reserve_cb)(void *user, size_t size);

static int put_pickle(PyObject *pieces, PyObject *buffers, reserve_cb reserve, void *user)
{
    size_t size = 1 + WORD, offset = size;
    if (put_pieces(NULL, &size, pieces, false) != 0)
        return -1;
    const size_t pickle_size = size - offset;
    uint8_t *to = put_pieces(NULL, &size, buffers, true) == 0 ? reserve(user, size) : NULL;
    if (!to)
        return -1;
    put_tagged(to, TAG_PICKLE, pickle_size);
    return put_pieces(to, &offset, pieces, false) != 0 ? -1
                                                       : put_pieces(to, &offset, buffers, true);
}

static inline int put(PyObject *value, PyObject *pickler, reserve_cb reserve, void *user)
{
    const size_t size = plain_size(value, 0);
    if (size != NOT_PLAIN) {
        uint8_t *to = reserve(user, size);
        return to && put_plain(to, value) ? 0 : -1;
    }
    PyObject *pickled = PyObject_CallOneArg(pickler, value), *pieces, *buffers;
    const bool parsed =
        pickled && PyArg_ParseTuple(pickled, "O!O!", &PyList_Type, &pieces, &PyList_Type, &buffers);
    const int code = parsed ? put_pickle(pieces, buffers, reserve, user) : -1;
    Py_XDECREF(pickled);
    return code;
}

static uint8_t *reserve_in_buffer(void *buffer, size_t size)
{
    if (UNLIKELY(size > INSPAN_MAX_BYTES)) {
        PyErr_Format(PyExc_ValueError, "a value has %zu bytes, and the limit is 1 GiB", size);
        return NULL;
    }
    uint8_t *room = inspan_reserve(buffer, size);
    if (UNLIKELY(!room))
        PyErr_NoMemory();
    return room;
}

int codec_write(inspan_buffer *buffer, PyObject *value, PyObject *pickler)
{
    return put(value, pickler, reserve_in_buffer, buffer);
}

static uint8_t *reserve_in_bytes(void *user, size_t size)
{
    PyObject **bytes = user;
    *bytes = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)size);
    return *bytes ? (uint8_t *)PyBytes_AS_STRING(*bytes) : NULL;
}

PyObject *codec_encode(PyObject *module, PyObject *arguments)
{
    PyObject *value, *pickler, *bytes = NULL;
    if (!PyArg_ParseTuple(arguments, "OO", &value, &pickler) ||
        put(value, pickler, reserve_in_bytes, &bytes) != 0)
        Py_CLEAR(bytes);
    return bytes;
}

/* ---- Reading ---- */

struct reader {
    const char *start, *next, *end;
    PyObject *lender; /* a memoryview of it all, if large buffers may stay where they are */
};

static const char *take(struct reader *reader, uint64_t size)
{
    if (UNLIKELY(size > (size_t)(reader->end - reader->next))) {
        PyErr_SetString(PyExc_ValueError, "a package or result is cut short");
        return NULL;
    }
    reader->next += size;
    return reader->next - size;
}

static bool take_word(struct reader *reader, uint64_t *word)
{
    const char *from = take(reader, WORD);
    if (from) {
        memcpy(word, from, WORD);
        *word = le64toh(*word);
    }
    return from != NULL;
}

static PyObject *read_buffer(struct reader *reader)
{
    uint64_t size;
    const char *from;
    if (!take_word(reader, &size) ||
        !take(reader, padding_at((size_t)(reader->next - reader->start))) ||
        !(from = take(reader, size)))
        return NULL;
    if (reader->lender && size >= BORROW_BYTES)
        return PySequence_GetSlice(reader->lender, from - reader->start,
                                   reader->next - reader->start);
    return block_copy(from, size);
}

static PyObject *read_pickle(struct reader *reader, const char *from, Py_ssize_t size)
{
    PyObject *buffers = PyList_New(0);
    while (buffers && reader->next < reader->end) {
        PyObject *buffer = read_buffer(reader);
        if (!buffer || PyList_Append(buffers, buffer) != 0)
            Py_CLEAR(buffers);
        Py_XDECREF(buffer);
    }
    PyObject *view = buffers ? PyMemoryView_FromMemory((char *)from, size, PyBUF_READ) : NULL;
    PyObject *value =
        view ? PyObject_Vectorcall(loads, (PyObject *[]){view, buffers}, 1, loads_keywords) : NULL;
    Py_XDECREF(view);
    Py_XDECREF(buffers);
    return value;
}

static PyObject *read_value(struct reader *reader, int depth);

static PyObject *read_tuple(struct reader *reader, int depth)
{
    const char *count = take(reader, 1);
    PyObject *tuple = count ? PyTuple_New((uint8_t)*count) : NULL;
    for (Py_ssize_t i = 0; tuple && i < PyTuple_GET_SIZE(tuple); i++) {
        PyObject *item = read_value(reader, depth + 1);
        if (item)
            PyTuple_SET_ITEM(tuple, i, item);
        else
            Py_CLEAR(tuple);
    }
    return tuple;
}

static PyObject *read_value(struct reader *reader, int depth)
{
    const char *from = take(reader, 1);
    if (!from)
        return NULL;
    const uint8_t tag = (uint8_t)*from;
    if (tag <= TAG_TRUE)
        return tag == TAG_NONE ? Py_NewRef(Py_None) : PyBool_FromLong(tag == TAG_TRUE);
    if (tag > TAG_PICKLE || depth > MOST_DEPTH)
        return PyErr_Format(PyExc_ValueError, "a package or result is not a Python value");
    if (tag == TAG_TUPLE)
        return read_tuple(reader, depth);
    uint64_t word;
    if (!take_word(reader, &word))
        return NULL;
    if (tag == TAG_INT)
        return PyLong_FromLongLong((long long)word);
    if (tag == TAG_FLOAT) {
        double number;
        memcpy(&number, &word, WORD);
        return PyFloat_FromDouble(number);
    }
    if (!(from = take(reader, word)))
        return NULL;
    if (tag == TAG_BYTES)
        return PyBytes_FromStringAndSize(from, (Py_ssize_t)word);
    return tag == TAG_TEXT ? PyUnicode_DecodeASCII(from, (Py_ssize_t)word, NULL)
                           : read_pickle(reader, from, (Py_ssize_t)word);
}

static PyObject *read_all(const char *data, size_t size, PyObject *lender)
{
    return read_value(&(struct reader){data, data, data + size, lender}, 0);
}

PyObject *codec_read(const void *data, size_t size)
{
    return read_all(data, size, NULL);
}

PyObject *codec_decode(PyObject *module, PyObject *arguments)
{
    PyObject *source;
    int borrow;
    Py_buffer view;
    if (!PyArg_ParseTuple(arguments, "O!p", &PyMemoryView_Type, &source, &borrow) ||
        PyObject_GetBuffer(source, &view, PyBUF_SIMPLE) != 0)
        return NULL;
    PyObject *value = read_all(view.buf, (size_t)view.len, borrow ? source : NULL);
    PyBuffer_Release(&view);
    return value;
}
