/* A job, from the keywords of inspan._native.Stream. */
#pragma once

#include "libclient/python/native/connection.h"

/* Opens its stream, or sets an exception. `user` becomes the job's. */
int job_open(struct connection *connection, PyObject *keywords, void (*on_change)(struct chore *),
             void *user, inspan_stream **stream);
