/* Python values as packages and results. None, booleans, numbers, bytes, text and small tuples of
 * them are written directly; anything else is a pickle with its buffers after it. */
#pragma once

#include <Python.h>

#include <inspan.h>

int codec_init(void);

/* Each of these sets an exception when it fails. `pickler(value)` gives a list of the pieces of a
 * pickle and a list of its out-of-band buffers. */
int codec_write(inspan_buffer *buffer, PyObject *value, PyObject *pickler);
PyObject *codec_read(const void *data, size_t size);

/* encode(value, pickler) -> bytes, and decode(memoryview, borrow) -> value. */
PyObject *codec_encode(PyObject *module, PyObject *arguments);
PyObject *codec_decode(PyObject *module, PyObject *arguments);

/* Clears the current exception and returns it, with its traceback. */
PyObject *codec_catch(void);
