/* The loop's side of a store: calls become operations, and answers become callbacks. */
#include "broker/store/store.h"

#include "broker/store/clerk.h"
#include "common/error.h"

#include <assert.h>
#include <signal.h>

struct store {
    struct mailbox mailbox;
    struct store_options options;
    char *directory;
    uv_thread_t thread;
    int thread_status; /* a libuv error, if there is no thread */
    struct operation *closing;
};

static void run_thread(void *user)
{
    struct store *store = user;
    clerk_run(&store->mailbox, &store->options);
}

/* Signals are the loop's business. And a write past RLIMIT_FSIZE must fail, not end the process. */
static void start_thread(struct store *store)
{
    sigset_t blocked, before;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    pthread_sigmask(SIG_BLOCK, &blocked, &before);
    store->thread_status = uv_thread_create(&store->thread, run_thread, store);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static void refuse(struct store *store, struct operation *operation)
{
    inspan_error error;
    error_set(&error, INSPAN_ESYSTEM, "cannot start a thread for the store in %s: %s",
              store->directory, uv_strerror(store->thread_status));
    operation_fail(operation, &error);
    struct list answers;
    list_init(&answers);
    list_add(&answers, &operation->node);
    mailbox_answer(&store->mailbox, &answers);
}

static struct operation *request(struct store *store, struct operation wanted)
{
    assert(!store->closing);
    struct operation *operation = must(malloc(sizeof *operation));
    *operation = wanted;
    if (store->thread_status)
        refuse(store, operation);
    else
        mailbox_request(&store->mailbox, operation);
    return operation;
}

static void on_closed(uv_handle_t *bell)
{
    struct store *store = CONTAINER_OF(bell, struct store, mailbox.bell);
    struct operation *closing = store->closing;
    mailbox_fini(&store->mailbox);
    free(store->directory);
    free(store);
    operation_finish(closing);
}

static void on_answers(uv_async_t *bell)
{
    struct store *store = CONTAINER_OF(bell, struct store, mailbox.bell);
    struct list answers;
    list_init(&answers);
    mailbox_take_answers(&store->mailbox, &answers);
    LIST_EACH (struct operation, operation, &answers, node) {
        if (operation->verb != VERB_CLOSE) {
            operation_finish(operation);
            continue;
        }
        if (!store->thread_status)
            uv_thread_join(&store->thread);
        uv_close((uv_handle_t *)bell, on_closed);
    }
}

struct store *store_open(uv_loop_t *loop, const struct store_options *options,
                         store_jobs_cb callback, void *user)
{
    struct store *store = must_alloc(1, sizeof *store);
    store->options = *options;
    store->options.directory = store->directory = must_strdup(options->directory);
    store->options.create = options->create && !options->read_only;
    mailbox_init(&store->mailbox, loop, on_answers);
    start_thread(store);
    request(store, (struct operation){.verb = VERB_OPEN, .callback.jobs = callback, .user = user});
    return store;
}

void store_close(struct store *store, store_done_cb callback, void *user)
{
    store->closing = request(
        store, (struct operation){.verb = VERB_CLOSE, .callback.done = callback, .user = user});
}

void store_put_job(struct store *store, uint64_t key, const struct slice *record,
                   store_done_cb callback, void *user)
{
    request(store, (struct operation){.verb = VERB_PUT_JOB,
                                      .key = key,
                                      .row.data = slice_ref(record),
                                      .callback.done = callback,
                                      .user = user});
}

void store_forget_job(struct store *store, uint64_t key, store_done_cb callback, void *user)
{
    request(store,
            (struct operation){
                .verb = VERB_FORGET_JOB, .key = key, .callback.done = callback, .user = user});
}

void store_put(struct store *store, uint64_t key, enum row_kind kind, const struct batch *row,
               store_done_cb callback, void *user)
{
    request(store, (struct operation){.verb = VERB_PUT,
                                      .key = key,
                                      .kind = kind,
                                      .span = {row->first, batch_end(row)},
                                      .row = batch_ref(row),
                                      .callback.done = callback,
                                      .user = user});
}

void store_get(struct store *store, uint64_t key, enum row_kind kind, struct span span,
               uint64_t bytes, store_rows_cb callback, void *user)
{
    request(store, (struct operation){.verb = VERB_GET,
                                      .key = key,
                                      .kind = kind,
                                      .span = span,
                                      .bytes = bytes,
                                      .callback.rows = callback,
                                      .user = user});
}

void store_erase(struct store *store, uint64_t key, enum row_kind kind, struct span span,
                 store_done_cb callback, void *user)
{
    request(store, (struct operation){.verb = VERB_ERASE,
                                      .key = key,
                                      .kind = kind,
                                      .span = span,
                                      .callback.done = callback,
                                      .user = user});
}

void store_spans(struct store *store, uint64_t key, enum row_kind kind, store_spans_cb callback,
                 void *user)
{
    request(store, (struct operation){.verb = VERB_SPANS,
                                      .key = key,
                                      .kind = kind,
                                      .callback.spans = callback,
                                      .user = user});
}
