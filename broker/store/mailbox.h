/* All that the loop's thread and the store's share: operations on their way there, and back. */
#pragma once

#include "broker/store/operation.h"

struct mailbox {
    uv_mutex_t lock;
    uv_cond_t arrived;
    uv_async_t bell; /* rings on the loop when there are answers */
    struct list requests, answers;
    bool closing;
};

/* Close `bell` before calling mailbox_fini. */
void mailbox_init(struct mailbox *mailbox, uv_loop_t *loop, uv_async_cb on_answers);
void mailbox_fini(struct mailbox *mailbox);

/* The loop's side. */
void mailbox_request(struct mailbox *mailbox, struct operation *operation);
void mailbox_take_answers(struct mailbox *mailbox, struct list *answers);

/* The store's side. With `wait` there is at least one request. */
void mailbox_take_requests(struct mailbox *mailbox, struct list *requests, bool wait);
void mailbox_answer(struct mailbox *mailbox, struct list *answers);

/* Sleeps, unless the store is being closed: then it is false. */
bool mailbox_pause(struct mailbox *mailbox, uint64_t duration_ns);
