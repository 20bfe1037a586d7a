/* Seeded series of writes, on a store and on a model of it: with reads in between, and with the
 * writer killed at random moments. */
#include "tests/unit/store_fixture.h"

#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#define JOBS 3 /* with the keys 1 to JOBS */
#define KINDS 2
#define INDICES 200
#define IN_FLIGHT 24

/* The checksum of each record and item, or 0 where there is none. */
static struct model {
    struct job_model {
        uint64_t record, items[KINDS][INDICES];
    } jobs[JOBS + 1];
} model;

static uint64_t checksum_of(const void *bytes, size_t size)
{
    return format_checksum(0, bytes, size) | 1;
}

static void note_row(uint64_t *items, const struct batch *row)
{
    struct batch_reader reader = batch_read(row);
    for (uint64_t index = row->first; index < batch_end(row); index++) {
        size_t size;
        const uint8_t *item = batch_next(&reader, &size);
        items[index] = checksum_of(item, size);
    }
}

static void drop_jobs_without_record(void)
{
    for (uint64_t key = 1; key <= JOBS; key++)
        if (!model.jobs[key].record)
            model.jobs[key] = (struct job_model){0};
}

static struct span random_span(uint64_t *random, uint64_t longest)
{
    const uint64_t first = next_random(random) % INDICES;
    const uint64_t end = first + 1 + next_random(random) % longest;
    return (struct span){first, MIN(end, INDICES)};
}

/* From empty items to rows that take several transactions; half have items of mixed sizes. */
static struct batch random_row(uint64_t *random)
{
    static const size_t sizes[] = {0, 1, 16, 16, 60, 700, 9000, 40000};
    const struct span span = random_span(random, 20);
    const bool huge = next_random(random) % 100 == 0, mixed = next_random(random) % 2;
    const size_t largest = huge ? 700000 : sizes[next_random(random) % COUNT_OF(sizes)];
    struct batch row = {span.first, (uint32_t)(span.end - span.first)};
    if (mixed)
        row.offsets = slice_alloc(sizeof(uint32_t) * (row.count + 1));
    size_t total = mixed ? 0 : row.count * largest;
    for (uint32_t i = 0; mixed && i <= row.count; i++) {
        total += i ? next_random(random) % (largest + 1) : 0;
        const uint32_t offset = htole32((uint32_t)total + UINT32_MAX - 1000); /* any origin */
        memcpy(row.offsets.data + sizeof offset * i, &offset, sizeof offset);
    }
    row.data = slice_alloc(total);
    fill_item(row.data.data, total, next_random(random));
    return row;
}

/* The write that follows from `random`: on the model, and on the store if one is open. `callback`
 * is not given to forgetting, whose callback comes out of order. */
static void write_step(uint64_t random, store_done_cb callback, void *user)
{
    const uint64_t choice = next_random(&random) % 100, key = 1 + next_random(&random) % JOBS;
    const enum row_kind kind = next_random(&random) % KINDS;
    struct job_model *job = &model.jobs[key];
    struct batch row = random_row(&random);
    const struct span span = random_span(&random, choice % 2 ? 8 : INDICES);
    if (choice < 2) {
        *job = (struct job_model){0};
        if (store)
            store_forget_job(store, key, NULL, NULL);
    } else if (choice < 12) {
        job->record = checksum_of(row.data.data, row.data.size);
        if (store)
            store_put_job(store, key, &row.data, callback, user);
    } else if (choice < 27) {
        memset(&job->items[kind][span.first], 0, (span.end - span.first) * sizeof(uint64_t));
        if (store)
            store_erase(store, key, kind, span, callback, user);
    } else {
        note_row(job->items[kind], &row);
        if (store)
            store_put(store, key, kind, &row, callback, user);
    }
    batch_release(&row);
}

static void read_items(uint64_t key, enum row_kind kind, struct span span, uint64_t *items)
{
    do {
        store_get(store, key, kind, span, 100000, on_rows, NULL);
        assert_int_equal(await(), 0);
        for (size_t i = 0; i < reply.count; i++) {
            const struct batch *row = &reply.rows[i];
            assert_true(batch_valid(row));
            assert_true(row->first >= span.first && batch_end(row) <= span.end);
            note_row(items, row);
            span.first = batch_end(row);
        }
    } while (reply.count);
}

static void check_spans(uint64_t key, enum row_kind kind, const uint64_t *items)
{
    assert_int_equal(get_spans(key, kind), 0);
    size_t count = 0;
    for (uint64_t first = 0, end = 0; first < INDICES; first = end + 1) {
        for (end = first; end < INDICES && items[end];)
            end++;
        if (end > first)
            assert_memory_equal(&reply.spans[count++], (&(struct span){first, end}),
                                sizeof(struct span));
    }
    assert_int_equal(reply.count, count);
}

static struct model open_and_read(struct store_options options)
{
    struct model seen = {0};
    const int code = open_with(options);
    if (code == INSPAN_ENOTFOUND)
        return seen;
    assert_int_equal(code, 0);
    for (const struct stored_job *job = reply.jobs; job < reply.jobs + reply.count; job++)
        seen.jobs[job->key].record = checksum_of(job->record.data, job->record.size);
    for (uint64_t key = 1; key <= JOBS; key++) {
        for (enum row_kind kind = 0; kind < KINDS; kind++) {
            read_items(key, kind, EVERYTHING, seen.jobs[key].items[kind]);
            check_spans(key, kind, seen.jobs[key].items[kind]);
        }
    }
    return seen;
}

static void check_random_read(uint64_t *random)
{
    const uint64_t key = 1 + next_random(random) % JOBS;
    const enum row_kind kind = next_random(random) % KINDS;
    const struct span span = random_span(random, INDICES);
    const uint64_t *expected = model.jobs[key].items[kind];
    uint64_t items[INDICES] = {0};
    read_items(key, kind, span, items);
    assert_memory_equal(items + span.first, expected + span.first,
                        (span.end - span.first) * sizeof *items);
    check_spans(key, kind, expected);
}

/* Shared with the writer that is killed. */
static struct progress {
    atomic_uint_fast64_t sent, acknowledged;
} * progress;

static char steps[1 << 20]; /* a callback's `user` points at its step */

static void on_written(void *user, const inspan_error *error)
{
    const uint64_t step = (char *)user - steps;
    assert_null(error);
    assert_true(step >= progress->acknowledged);
    progress->acknowledged = step + 1;
}

static void send_step(void)
{
    const uint64_t step = progress->sent++;
    write_step(step, on_written, &steps[step]);
}

static void start_at(uint64_t step)
{
    progress->sent = progress->acknowledged = step;
}

static void the_store_does_what_the_model_does(void **state)
{
    model = (struct model){0};
    start_at(0);
    uint64_t random = 1;
    for (int round = 0; round < 12; round++) {
        const struct model seen = open_and_read((struct store_options){.create = true});
        assert_memory_equal(&seen, &model, sizeof model);
        for (int i = 0; i < 400; i++) {
            send_step();
            if (next_random(&random) % 8 == 0)
                check_random_read(&random);
        }
        assert_int_equal(close_store(), 0);
        drop_jobs_without_record();
    }
}

static void write_until_killed(void)
{
    const struct store_options options = {.directory = directory, .create = true};
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    store = store_open(&loop, &options, NULL, NULL);
    for (;;) {
        while (progress->sent - progress->acknowledged < IN_FLIGHT)
            send_step();
        turn();
    }
}

static bool is_model_after_opening(const struct model *seen)
{
    const struct model before = model;
    drop_jobs_without_record();
    if (memcmp(seen, &model, sizeof model) == 0)
        return true;
    model = before;
    return false;
}

/* Short lives end while the store is being made or recovered. */
static void a_killed_writer_leaves_a_prefix_with_all_that_was_acknowledged(void **state)
{
    const char *wanted = getenv("INSPAN_TEST_KILLS");
    const uint64_t kills = wanted ? strtoull(wanted, NULL, 10) : 100;
    model = (struct model){0};
    uint64_t random = 2, step = 0;
    for (uint64_t i = 0; i < kills; i++) {
        start_at(step);
        const pid_t writer = start_child(write_until_killed);
        const uint64_t goal = step + (i < 20 || i % 2 ? 0 : next_random(&random) % 200);
        while (progress->acknowledged < goal) {
            assert_int_equal(waitpid(writer, NULL, WNOHANG), 0);
            usleep(500);
        }
        usleep(next_random(&random) % 8000);
        kill(writer, SIGKILL);
        assert_int_equal(end_of(writer), SIGKILL);

        const struct model seen = open_and_read((struct store_options){.read_only = true});
        close_store();
        while (step < progress->acknowledged || !is_model_after_opening(&seen)) {
            assert_true(step < progress->sent);
            write_step(step++, NULL, NULL);
        }
    }

    /* No crash has leaked space. */
    create_store(0);
    for (uint64_t key = 1; key <= JOBS; key++)
        assert_int_equal(forget(key), 0);
    assert_in_range(size_of(FILE_DATABASE), 1, 128 * KIB);
}

int main(void)
{
    progress =
        mmap(NULL, sizeof *progress, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    const struct CMUnitTest tests[] = {
        STORE_TEST(the_store_does_what_the_model_does),
        STORE_TEST(a_killed_writer_leaves_a_prefix_with_all_that_was_acknowledged),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
