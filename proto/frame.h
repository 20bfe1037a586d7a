/* Making and reading frames. */
#pragma once

#include "proto/batch.h"
#include "proto/inspan.pb-c.h"
#include "proto/needs.h"

#define FRAME_ATTACHMENTS 2
#define JOB_ID_BYTES 16
#define DIGEST_BYTES 32

/* A frame around one message: FRAME(RESULTS, results, &results). */
#define FRAME(KIND, member, message)                                                               \
    (&(Wire__Frame){.base = PROTOBUF_C_MESSAGE_INIT(&wire__frame__descriptor),                     \
                    .body_case = WIRE__FRAME__BODY_##KIND,                                         \
                    .member = (message)})

/* A message as one expression: MESSAGE(End, end, .job = 1, .count = 2). Strings that are left out
 * are NULL, which is sent as empty. */
#define MESSAGE(Type, type, ...)                                                                   \
    (&(Wire__##Type){.base = PROTOBUF_C_MESSAGE_INIT(&wire__##type##__descriptor), __VA_ARGS__})

/* A frame as it arrives. All of it is valid only during the callback. */
struct incoming {
    const Wire__Frame *frame;
    struct slice attachments[FRAME_ATTACHMENTS];
};

/* A new reference to the batch that a frame carries. False if it is malformed. */
bool incoming_batch(const struct incoming *incoming, uint64_t first, uint32_t count,
                    struct batch *batch);

/* A message as bytes; `blob` is NULL if memory has run out. */
struct slice message_pack(const ProtobufCMessage *message);

/* A copy, for message_free; NULL if memory has run out. */
void *message_copy(const ProtobufCMessage *message);

/* Frees a message that was unpacked or copied. Accepts NULL. */
void message_free(void *message);

struct needs job_needs(const Wire__Job *job, size_t variant);
bool needs_valid(const struct needs *needs);
bool job_name_valid(const char *name);

/* What it counts for against the credit for results. */
static inline uint64_t failure_weight(const Wire__Failure *failure)
{
    return FAILURE_WEIGHT + failure->detail.len;
}

/* Whether the client only reads the job. */
static inline bool job_is_read(const Wire__Job *job)
{
    return job->access >= WIRE__ACCESS__ACCESS_READ;
}

/* A job's id in hexadecimal. Returns `text`. */
#define JOB_ID_TEXT (2 * JOB_ID_BYTES + 1)
char *job_id_text(char text[JOB_ID_TEXT], const uint8_t *id);
