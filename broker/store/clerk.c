/* Whatever has queued up is performed in one transaction, and answered after its commit. Between
 * two such groups comes one step of sweeping, if a job has been forgotten.
 *
 * After any failure the transaction is rolled back, and the group is performed again:
 * - as it was, after a pause, while the disk is full and there is time left;
 * - without the read that failed, if nothing had been written;
 * - otherwise without its writes, which fail, as do all later ones;
 * - with nothing at all if the store is damaged or has another owner. */
#include "broker/store/clerk.h"

#include "broker/store/jobs.h"
#include "common/clock.h"
#include "common/error.h"

#define SHORTEST_PAUSE_NS (10 * MS_NS)
#define LONGEST_PAUSE_NS (500 * MS_NS)

#define GATHER_NS (20 * MS_NS)
#define GATHER_AFTER_GROUPS 16
#define GATHER_BELOW_BYTES (64 * KIB)

struct clerk {
    struct mailbox *mailbox;
    const struct store_options *options;
    struct database db;
    struct list queue;
    struct list forgetting; /* durable, and waiting for the sweep to end */
    bool sweeping;
    bool starved; /* the last step of sweeping found no room */
    inspan_error write_error, read_error;
    uint64_t full_since_ns; /* 0 while there is room */
    uint64_t worked_ns;
    unsigned small_groups; /* in quick succession */
};

static bool is_fatal(const inspan_error *error)
{
    return error->code == INSPAN_EDAMAGED || error->code == INSPAN_EBUSY;
}

static void stop_writing(struct clerk *clerk, const inspan_error *error)
{
    if (is_fatal(error) || !clerk->write_error.code)
        clerk->write_error = *error;
    if (is_fatal(error))
        clerk->read_error = *error;
}

/* Hands back the operations before `end`. */
static void answer_until(struct clerk *clerk, const struct list *end)
{
    struct list answers;
    list_init(&answers);
    while (clerk->queue.next != end) {
        struct operation *operation = OPERATIONS_FRONT(&clerk->queue);
        const bool forgetting = operation->verb == VERB_FORGET_JOB && !operation->error;
        list_remove(&operation->node);
        list_add(forgetting ? &clerk->forgetting : &answers, &operation->node);
        clerk->sweeping |= forgetting;
        clerk->full_since_ns = 0;
    }
    mailbox_answer(clerk->mailbox, &answers);
}

static void perform(struct clerk *clerk, struct operation *operation)
{
    const inspan_error *error =
        operation_writes(operation) ? &clerk->write_error : &clerk->read_error;
    if (error->code)
        operation_fail(operation, error);
    if (operation->error)
        return;
    const uint64_t commits = clerk->db.commits;
    operation_perform(operation, &clerk->db);
    if (clerk->db.commits != commits)
        answer_until(clerk, &operation->node);
}

/* On failure, returns the operation that met it, or NULL if the commit did. */
static struct operation *perform_group(struct clerk *clerk)
{
    const struct list *end = clerk->queue.next;
    LIST_EACH (struct operation, operation, &clerk->queue, node) {
        if (operation->verb == VERB_CLOSE)
            break;
        perform(clerk, operation);
        if (database_failed(&clerk->db))
            return operation;
        end = operation->node.next;
        if (!clerk->db.writing || database_heavy(&clerk->db))
            break;
    }
    database_commit(&clerk->db);
    if (!database_failed(&clerk->db))
        answer_until(clerk, end);
    return NULL;
}

/* The log may be what takes the room, or be at the limit of a file's size. */
static void try_to_empty_log(struct clerk *clerk)
{
    database_checkpoint(&clerk->db, true);
    const inspan_error error = database_rollback(&clerk->db);
    if (error.code && error.code != INSPAN_EFULL)
        stop_writing(clerk, &error);
}

/* Whether to try again. The first time that is at once. */
static bool wait_for_room(struct clerk *clerk)
{
    if (clerk->full_since_ns) {
        const uint64_t waited_ns = clock_now_ns() - clerk->full_since_ns;
        const uint64_t limit_ns = MIN(clerk->options->full_wait_ms, UINT64_MAX / MS_NS) * MS_NS;
        const uint64_t pause_ns = MIN(MAX(waited_ns / 2, SHORTEST_PAUSE_NS), LONGEST_PAUSE_NS);
        if (waited_ns >= limit_ns ||
            !mailbox_pause(clerk->mailbox, MIN(pause_ns, limit_ns - waited_ns)))
            return false;
    } else {
        clerk->full_since_ns = clock_now_ns();
    }
    try_to_empty_log(clerk);
    return true;
}

static void work_group(struct clerk *clerk)
{
    struct operation *culprit = perform_group(clerk);
    if (!database_failed(&clerk->db))
        return;
    const bool wrote = clerk->db.writing; /* then even a read may have had to write pages out */
    const inspan_error error = database_rollback(&clerk->db);
    if (error.code == INSPAN_EFULL && wrote && wait_for_room(clerk))
        return;
    if (culprit && culprit->verb == VERB_OPEN)
        clerk->read_error = clerk->write_error = error;
    else if (culprit && !wrote)
        operation_fail(culprit, &error);
    if (wrote || is_fatal(&error))
        stop_writing(clerk, &error);
}

/* `error` may be NULL. */
static void end_sweep(struct clerk *clerk, const inspan_error *error)
{
    LIST_EACH (struct operation, operation, &clerk->forgetting, node) {
        if (error)
            operation_fail(operation, error);
    }
    mailbox_answer(clerk->mailbox, &clerk->forgetting);
    clerk->sweeping = clerk->starved = false;
}

/* Sweeping never waits for room. The jobs are gone anyway, and the next sweep does the rest. */
static void sweep(struct clerk *clerk)
{
    struct database *db = &clerk->db;
    if (clerk->write_error.code) {
        end_sweep(clerk, clerk->read_error.code ? &clerk->read_error : NULL);
        return;
    }
    database_begin(db);
    const bool finished = jobs_sweep(db);
    database_commit(db);
    if (finished)
        database_checkpoint(db, true);
    if (!database_failed(db)) {
        clerk->starved = false;
        if (finished)
            end_sweep(clerk, NULL);
        return;
    }
    const inspan_error error = database_rollback(db);
    if (error.code != INSPAN_EFULL) {
        stop_writing(clerk, &error);
    } else if (clerk->starved) {
        end_sweep(clerk, NULL);
    } else {
        clerk->starved = true;
        try_to_empty_log(clerk);
    }
}

static void open_store(struct clerk *clerk)
{
    struct database *db = &clerk->db;
    database_open(db, clerk->options);
    clerk->sweeping = jobs_left_over(db);
    if (database_failed(db))
        clerk->read_error = clerk->write_error = database_rollback(db);
    else if (clerk->options->read_only)
        error_set(&clerk->write_error, INSPAN_ESYSTEM, "the store in %s is open for reading only",
                  clerk->options->directory);
}

static enum closing way_of_closing(struct clerk *clerk)
{
    if (clerk->write_error.code && clerk->write_error.code != INSPAN_EFULL)
        return CLOSING_UNTOUCHED;
    if (clerk->read_error.code)
        return CLOSING_UNTOUCHED;
    const bool needed = jobs_exist(&clerk->db);
    if (database_failed(&clerk->db))
        return CLOSING_UNTOUCHED;
    return needed ? CLOSING_COMPACT : CLOSING_REMOVE;
}

/* All that was acknowledged is durable already, so only news of damage is worth an error. */
static void close_store(struct clerk *clerk, struct operation *operation)
{
    while (clerk->sweeping && way_of_closing(clerk) != CLOSING_REMOVE)
        sweep(clerk);
    database_close(&clerk->db, way_of_closing(clerk));
    end_sweep(clerk, NULL);
    if (clerk->db.error.code == INSPAN_EDAMAGED)
        operation_fail(operation, &clerk->db.error);
    answer_until(clerk, &clerk->queue);
}

/* How many rows are queued, if that is all and they are small; otherwise 0. */
static size_t small_rows(const struct clerk *clerk)
{
    size_t count = 0, bytes = 0;
    LIST_EACH (struct operation, operation, &clerk->queue, node) {
        bytes += batch_weight(&operation->row);
        if (operation->verb != VERB_PUT || bytes >= GATHER_BELOW_BYTES)
            return 0;
        count++;
    }
    return count;
}

/* A steady trickle of small rows would have a commit for each, and that takes more from the lanes
 * than the rows do. If waiting gathers nothing, then somebody waits for each commit. */
static void gather(struct clerk *clerk)
{
    const size_t before = small_rows(clerk);
    const bool trickle = before > 0 && clock_now_ns() - clerk->worked_ns < GATHER_NS;
    clerk->small_groups = trickle ? clerk->small_groups + 1 : 0;
    if (clerk->small_groups < GATHER_AFTER_GROUPS)
        return;
    mailbox_pause(clerk->mailbox, GATHER_NS);
    mailbox_take_requests(clerk->mailbox, &clerk->queue, false);
    if (small_rows(clerk) <= before + 1)
        clerk->small_groups = 0;
}

void clerk_run(struct mailbox *mailbox, const struct store_options *options)
{
    struct clerk clerk = {.mailbox = mailbox, .options = options};
    list_init(&clerk.queue);
    list_init(&clerk.forgetting);
    mailbox_take_requests(mailbox, &clerk.queue, true); /* the opening comes before any sweep */
    open_store(&clerk);
    for (;;) {
        mailbox_take_requests(mailbox, &clerk.queue, list_empty(&clerk.queue) && !clerk.sweeping);
        struct operation *first = OPERATIONS_FRONT(&clerk.queue);
        if (first && first->verb == VERB_CLOSE) {
            close_store(&clerk, first);
            return;
        }
        if (first) {
            gather(&clerk);
            work_group(&clerk);
            clerk.worked_ns = clock_now_ns();
        }
        if (clerk.sweeping)
            sweep(&clerk);
    }
}
