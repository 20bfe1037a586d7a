/* Writable memory for a received array. A program that keeps many pays more for faulting in fresh
 * pages than for all of the transport, so those go on huge pages. The GIL guards all of it. */
#pragma once

#include <Python.h>

extern PyTypeObject block_type;

/* An object with a copy of the bytes as its buffer; or NULL, with an exception. */
PyObject *block_copy(const void *data, size_t size);
