/* How inspan reports errors. Part of <inspan.h>. */
#ifndef INSPAN_ERROR_H
#define INSPAN_ERROR_H

/* Calls return zero or one of these. */
enum {
    INSPAN_EFAILED = -1,    /* a package failed */
    INSPAN_EINVAL = -2,     /* bad usage or input */
    INSPAN_ENOCLUSTER = -3, /* no cluster is up, and none could be started */
    INSPAN_ESTOPPED = -4,   /* stopped early, with work left that a rerun takes up */
    INSPAN_ECANCELLED = -5, /* the job was cancelled */
    INSPAN_ENOFIT = -6,     /* no worker has what the job needs */
    INSPAN_ELIMIT = -7,     /* past a stated limit */
    INSPAN_ESETUP = -8,     /* the program could not be started or set up on any node */
    INSPAN_ECALLBACK = -9,  /* `build`, `process` or `failed` returned an error */
    INSPAN_ENOMEM = -10,    /* out of memory */
    INSPAN_ESYSTEM = -11,   /* the operating system refused something */
    INSPAN_EPROTOCOL = -12, /* a peer sent what it must not, or is of another version */
    INSPAN_EDEVICE = -13,   /* a device failed */
    INSPAN_EBUSY = -14,     /* somebody else owns the directory, store or job */
    INSPAN_ECHANGED = -15,  /* a named job is not the one that was stored under that name */
    INSPAN_EDAMAGED = -16,  /* a store is damaged */
    INSPAN_EFULL = -17,     /* the disk or quota is full */
    INSPAN_EDENIED = -18,   /* the peer did not prove that it belongs to this cluster */
    INSPAN_ENOTFOUND = -19, /* no such job */
};

typedef struct inspan_error {
    int code;
    char message[1020]; /* names the action, the object, the cause and, if known, the remedy */
} inspan_error;

#endif
