#include "proto/command/result.h"

#include <sys/stat.h>

Command__Result *result_unpack(struct bytes bytes)
{
    return command__result__unpack(NULL, bytes.size, bytes.data);
}

Command__Chunk *chunk_unpack(struct bytes bytes)
{
    return command__chunk__unpack(NULL, bytes.size, bytes.data);
}

int result_status(const Command__Result *result)
{
    if (!result->started)
        return 127;
    return (int)(result->signal ? 128 + result->signal : result->exit_status);
}

bool stamp_take(int directory, const char *path, Command__Stamp *stamp)
{
    command__stamp__init(stamp);
    stamp->path = (char *)path;
    struct stat status;
    stamp->missing = fstatat(directory, path, &status, 0) != 0;
    if (stamp->missing)
        return false;
    stamp->size = (uint64_t)status.st_size;
    stamp->modified_s = status.st_mtim.tv_sec;
    stamp->modified_ns = (uint32_t)status.st_mtim.tv_nsec;
    return S_ISREG(status.st_mode);
}

const Command__Stamp *result_changed_file(const Command__Result *result, int directory)
{
    for (size_t i = 0; i < result->n_stamps; i++) {
        const Command__Stamp *then = result->stamps[i];
        Command__Stamp now;
        stamp_take(directory, then->path, &now);
        if (now.missing != then->missing || now.size != then->size ||
            now.modified_s != then->modified_s || now.modified_ns != then->modified_ns)
            return then;
    }
    return NULL;
}
