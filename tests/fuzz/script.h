/* An input as a list of steps, each of which sends one message. Marks separate the parts, so a
 * mutation need not mend any length:
 *
 *     CONTROL KIND MESSAGE [PART ATTACHMENT [PART ATTACHMENT]] STEP ...
 *
 * KIND is a byte with the message's field number in a Frame. The target gives CONTROL its meaning.
 */
#pragma once

#include "transport/link.h"

#define SCRIPT_STEP "@@"
#define SCRIPT_PART "##"
#define SCRIPT_MAX_STEPS 48

/* The low bits of CONTROL. */
enum {
    CONTROL_SECOND = 1,  /* the second of the broker's two clients */
    CONTROL_HURRY = 2,   /* the loop does not run before the next step */
    CONTROL_INFLATE = 4, /* the first attachment is repeated until it goes through shared memory */
    CONTROL_BITS = 4,
};

/* Its high bits: what happens before the message is sent. Other values mean nothing. */
enum broker_act {
    ACT_HANG_UP = 1,
    ACT_NO_HELLO,
    ACT_RESTART,
    ACT_RESTART_OFFLINE
};
enum client_act {
    ACT_WRITE = 1,
    ACT_END,
    ACT_PAUSE,
    ACT_RESUME,
    ACT_CANCEL,
    ACT_PAUSE_WITHIN
};

/* The handles that the client's streams and queries get. */
enum {
    HANDLE_PUBLIC = 1,
    HANDLE_DIRECT,
    HANDLE_DETACHED,
    HANDLE_READER,
    HANDLE_QUERY,
    HANDLE_DIRECT_QUERY
};

struct script {
    const uint8_t *at, *end;
    unsigned steps;
};

struct step {
    uint8_t control;
    Wire__Frame frame;
    ProtobufCMessage *message; /* the frame's body; NULL if it could not be decoded */
    struct batch attachments;
};

/* False at the end. Otherwise pass the step to step_send. */
bool script_next(struct script *script, struct hub *hub, struct step *step);

/* Sends nothing if `link` is NULL, and frees the step in any case. */
void step_send(struct step *step, struct link *link);
