#include "proto/frame.h"

#include <stdio.h>

bool incoming_batch(const struct incoming *incoming, uint64_t first, uint32_t count,
                    struct batch *batch)
{
    const struct batch borrowed = {first, count, incoming->attachments[0],
                                   incoming->attachments[1]};
    if (!batch_valid(&borrowed))
        return false;
    *batch = batch_ref(&borrowed);
    return true;
}

struct slice message_pack(const ProtobufCMessage *message)
{
    const struct slice bytes = slice_alloc(protobuf_c_message_get_packed_size(message));
    if (bytes.blob)
        protobuf_c_message_pack(message, bytes.data);
    return bytes;
}

void *message_copy(const ProtobufCMessage *message)
{
    struct slice bytes = message_pack(message);
    void *copy = bytes.blob
                     ? protobuf_c_message_unpack(message->descriptor, NULL, bytes.size, bytes.data)
                     : NULL;
    slice_release(&bytes);
    return copy;
}

void message_free(void *message)
{
    protobuf_c_message_free_unpacked(message, NULL);
}

struct needs job_needs(const Wire__Job *job, size_t variant)
{
    const Wire__Needs *needs = job->variants[variant];
    return (struct needs){job->per_node ? 0 : needs->cores, needs->milli_gpus, needs->memory,
                          job->per_node ? LEVEL_NODE : (enum level)MIN(needs->within, LEVEL_COUNT),
                          job->per_node};
}

bool needs_valid(const struct needs *needs)
{
    return (needs->cores > 0 || needs->per_node > 0) && needs->per_node <= LIMIT_PER_NODE &&
           needs->within < LEVEL_COUNT &&
           (needs->milli_gpus < MILLI || needs->milli_gpus % MILLI == 0);
}

bool job_name_valid(const char *name)
{
    return name[0] && strlen(name) <= LIMIT_NAME_BYTES && !strchr(name, '/');
}

char *job_id_text(char text[JOB_ID_TEXT], const uint8_t *id)
{
    for (size_t i = 0; i < JOB_ID_BYTES; i++)
        snprintf(text + 2 * i, 3, "%02x", id[i]);
    return text;
}
