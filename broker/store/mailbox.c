#include "broker/store/mailbox.h"

#include "common/clock.h"

static void move_all(struct list *to, struct list *from)
{
    if (list_empty(from))
        return;
    from->next->prev = to->prev;
    from->prev->next = to;
    to->prev->next = from->next;
    to->prev = from->prev;
    list_init(from);
}

/* On Linux these fail only for want of memory: a loop has its wake-up descriptor from the start. */
void mailbox_init(struct mailbox *mailbox, uv_loop_t *loop, uv_async_cb on_answers)
{
    list_init(&mailbox->requests);
    list_init(&mailbox->answers);
    if (uv_mutex_init(&mailbox->lock) || uv_cond_init(&mailbox->arrived) ||
        uv_async_init(loop, &mailbox->bell, on_answers))
        must(NULL);
}

void mailbox_fini(struct mailbox *mailbox)
{
    uv_cond_destroy(&mailbox->arrived);
    uv_mutex_destroy(&mailbox->lock);
}

void mailbox_request(struct mailbox *mailbox, struct operation *operation)
{
    const bool closing = operation->verb == VERB_CLOSE;
    uv_mutex_lock(&mailbox->lock);
    const bool news = closing || list_empty(&mailbox->requests);
    list_add(&mailbox->requests, &operation->node);
    mailbox->closing = closing;
    uv_mutex_unlock(&mailbox->lock);
    if (news)
        uv_cond_signal(&mailbox->arrived);
}

void mailbox_take_answers(struct mailbox *mailbox, struct list *answers)
{
    uv_mutex_lock(&mailbox->lock);
    move_all(answers, &mailbox->answers);
    uv_mutex_unlock(&mailbox->lock);
}

void mailbox_take_requests(struct mailbox *mailbox, struct list *requests, bool wait)
{
    uv_mutex_lock(&mailbox->lock);
    while (wait && list_empty(&mailbox->requests))
        uv_cond_wait(&mailbox->arrived, &mailbox->lock);
    move_all(requests, &mailbox->requests);
    uv_mutex_unlock(&mailbox->lock);
}

void mailbox_answer(struct mailbox *mailbox, struct list *answers)
{
    if (list_empty(answers))
        return;
    uv_mutex_lock(&mailbox->lock);
    move_all(&mailbox->answers, answers);
    uv_mutex_unlock(&mailbox->lock);
    uv_async_send(&mailbox->bell);
}

bool mailbox_pause(struct mailbox *mailbox, uint64_t duration_ns)
{
    const uint64_t end_ns = clock_now_ns() + duration_ns;
    uv_mutex_lock(&mailbox->lock);
    for (uint64_t now_ns; !mailbox->closing && (now_ns = clock_now_ns()) < end_ns;)
        uv_cond_timedwait(&mailbox->arrived, &mailbox->lock, end_ns - now_ns);
    const bool closing = mailbox->closing;
    uv_mutex_unlock(&mailbox->lock);
    return !closing;
}
