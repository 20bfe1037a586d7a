#include <inspan.h>

#include <sysexits.h>

const char *inspan_version(void)
{
    return INSPAN_VERSION;
}

int inspan_exit_status(const inspan_error *error)
{
    switch (error ? error->code : 0) {
    case 0:
        return 0;
    case INSPAN_EINVAL:
    case INSPAN_ENOFIT:
    case INSPAN_ELIMIT:
    case INSPAN_ECHANGED:
    case INSPAN_EBUSY:
    case INSPAN_ENOTFOUND:
        return 2;
    case INSPAN_ENOCLUSTER:
    case INSPAN_EDENIED:
    case INSPAN_EPROTOCOL:
        return EX_UNAVAILABLE;
    case INSPAN_ESTOPPED:
    case INSPAN_EFULL:
        return EX_TEMPFAIL;
    default:
        return 1;
    }
}
