/* inspan._native; inspan/_native.pyi describes it. */
#include "libclient/python/native/connection.h"

#include "libclient/progress.h"
#include "libclient/python/native/codec.h"
#include "libclient/python/native/serve.h"
#include "libclient/starter.h"

static PyObject *command(PyObject *module, PyObject *unused)
{
    char path[PATH_MAX];
    starter_find_command(path);
    return PyUnicode_DecodeFSDefault(path);
}

static PyObject *progress(PyObject *module, PyObject *arguments)
{
    unsigned long long done, failed, total;
    double seconds;
    if (!PyArg_ParseTuple(arguments, "KKKd", &done, &failed, &total, &seconds))
        return NULL;
    char text[PROGRESS_TEXT_BYTES];
    progress_describe(text, (struct tally){done, failed, total}, seconds);
    return PyUnicode_FromString(text);
}

static PyMethodDef functions[] = {
    {"command", command, METH_NOARGS},
    {"decode", codec_decode, METH_VARARGS},
    {"encode", codec_encode, METH_VARARGS},
    {"progress", progress, METH_VARARGS},
    {"serve", serve_forever, METH_O},
    {"task", serve_task, METH_NOARGS},
    {0},
};

PyMODINIT_FUNC PyInit__native(void);

PyMODINIT_FUNC PyInit__native(void)
{
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "inspan._native", NULL, -1, functions};
    PyObject *module = codec_init() == 0 ? PyModule_Create(&definition) : NULL;
    if (module && (PyModule_AddType(module, &connection_type) != 0 ||
                   PyModule_AddType(module, &stream_type) != 0 || PyType_Ready(&region_type) != 0 ||
                   PyModule_AddStringConstant(module, "version", inspan_version()) != 0))
        Py_CLEAR(module);
    return module;
}
