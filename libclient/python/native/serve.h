/* The executor's side: inspan_serve, with a `work` that calls a Python function. */
#pragma once

#include <Python.h>

extern PyTypeObject region_type;

PyObject *serve_forever(PyObject *module, PyObject *hooks);
PyObject *serve_task(PyObject *module, PyObject *unused);
