/* For the tests of the store: a store in a folder of its own, and calls that wait for it. */
#pragma once

#include "broker/store/format.h"
#include "broker/store/store.h"
#include "common/alloc.h"
#include "common/clock.h"

#include <ftw.h>
#include <limits.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

#define FILE_LOG FILE_DATABASE LOG_SUFFIX
#define EVERYTHING ((struct span){0, UINT64_MAX})
#define MOST_ANSWERED 1024
#define STORE_TEST(name) cmocka_unit_test_setup_teardown(name, make_folder, remove_folder)

static char folder[64], directory[PATH_MAX];
static struct store *store;

/* What the last call that was waited for gave. */
static struct {
    bool came;
    inspan_error error;
    size_t count;
    struct stored_job jobs[MOST_ANSWERED];
    struct batch rows[MOST_ANSWERED];
    struct span spans[MOST_ANSWERED];
} reply;

static inline void clear_reply(void)
{
    for (size_t i = 0; i < reply.count; i++) {
        slice_release(&reply.jobs[i].record);
        batch_release(&reply.rows[i]);
    }
    reply.count = 0;
}

static inline void on_done(void *user, const inspan_error *error)
{
    clear_reply();
    reply.came = true;
    reply.error = error ? *error : (inspan_error){0};
}

static inline void on_items(size_t count, const inspan_error *error)
{
    on_done(NULL, error);
    assert_in_range(count, 0, error ? 0 : MOST_ANSWERED);
    reply.count = count;
}

static inline void on_jobs(void *user, const struct stored_job *jobs, size_t count,
                           const inspan_error *error)
{
    on_items(count, error);
    for (size_t i = 0; i < count; i++)
        reply.jobs[i] = (struct stored_job){jobs[i].key, slice_ref(&jobs[i].record)};
}

static inline void on_rows(void *user, const struct batch *rows, size_t count,
                           const inspan_error *error)
{
    on_items(count, error);
    for (size_t i = 0; i < count; i++)
        reply.rows[i] = batch_ref(&rows[i]);
}

static inline void on_spans(void *user, const struct span *spans, size_t count,
                            const inspan_error *error)
{
    on_items(count, error);
    for (size_t i = 0; i < count; i++)
        reply.spans[i] = spans[i];
}

static uv_loop_t loop;

static inline void turn(void)
{
    alarm(120);
    uv_run(&loop, UV_RUN_ONCE);
}

static inline int await(void)
{
    while (!reply.came)
        turn();
    reply.came = false;
    return reply.error.code;
}

static inline int open_with(struct store_options options)
{
    options.directory = directory;
    store = store_open(&loop, &options, on_jobs, NULL);
    return await();
}

static inline int close_store(void)
{
    store_close(store, on_done, NULL);
    store = NULL;
    return await();
}

static inline void reopen(void)
{
    assert_int_equal(close_store(), 0);
    assert_int_equal(open_with((struct store_options){.create = true}), 0);
}

static inline int put_job(uint64_t key, const char *text)
{
    struct slice record = slice_copy(text, strlen(text));
    store_put_job(store, key, &record, on_done, NULL);
    slice_release(&record);
    return await();
}

/* A new store with the job 1. */
static inline void create_store(uint64_t full_wait_ms)
{
    const struct store_options options = {.create = true, .full_wait_ms = full_wait_ms};
    assert_int_equal(open_with(options), 0);
    assert_int_equal(put_job(1, "the job"), 0);
}

static inline uint64_t next_random(uint64_t *state)
{
    *state += UINT64_C(0x9e3779b97f4a7c15);
    return format_checksum_number(0, *state);
}

static inline void fill_item(uint8_t *item, size_t size, uint64_t seed)
{
    uint64_t word = next_random(&seed);
    for (size_t at = 0; at < size; at += sizeof word, word += seed)
        memcpy(item + at, &word, MIN(sizeof word, size - at));
}

/* Items of one size, whose bytes follow from their index. */
static inline struct batch make_row(uint64_t first, uint32_t count, size_t size)
{
    const struct batch row = {first, count, slice_alloc(count * size)};
    for (uint32_t i = 0; i < count; i++)
        fill_item(row.data.data + i * size, size, first + i);
    return row;
}

static inline void send_row(uint64_t key, struct batch row, store_done_cb callback)
{
    store_put(store, key, ROW_PACKAGES, &row, callback, NULL);
    batch_release(&row);
}

static inline int put(uint64_t key, uint64_t first, uint32_t count, size_t size)
{
    send_row(key, make_row(first, count, size), on_done);
    return await();
}

static inline int get(uint64_t key, struct span span, uint64_t bytes)
{
    store_get(store, key, ROW_PACKAGES, span, bytes, on_rows, NULL);
    return await();
}

static inline int get_spans(uint64_t key, enum row_kind kind)
{
    store_spans(store, key, kind, on_spans, NULL);
    return await();
}

static inline int forget(uint64_t key)
{
    store_forget_job(store, key, on_done, NULL);
    return await();
}

/* Unless reading fails, all of `span` must be there, as make_row made it. */
static inline int read_back(uint64_t key, struct span span, size_t size)
{
    while (span.first < span.end && get(key, span, 64 * KIB) == 0) {
        assert_int_not_equal(reply.count, 0);
        for (size_t i = 0; i < reply.count; i++) {
            struct batch expected = make_row(span.first, reply.rows[i].count, size);
            assert_int_equal(reply.rows[i].first, span.first);
            assert_true(batch_equal(&reply.rows[i], &expected, &(uint64_t){0}));
            span.first = batch_end(&expected);
            batch_release(&expected);
        }
    }
    return reply.error.code;
}

static inline const char *path_of(const char *name)
{
    static char path[2 * PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", directory, name);
    return path;
}

/* -1 if it is missing. */
static inline off_t size_of(const char *name)
{
    struct stat status;
    return stat(path_of(name), &status) == 0 ? status.st_size : -1;
}

/* Runs `body` in a process with a loop of its own. It ends without closing anything. */
static inline pid_t start_child(void (*body)(void))
{
    fflush(NULL);
    const pid_t child = fork();
    assert_true(child >= 0);
    if (child)
        return child;
    setenv("CMOCKA_TEST_ABORT", "1", true);
    uv_loop_init(&loop);
    body();
    _exit(0);
}

static inline int end_of(pid_t child)
{
    int status = 0;
    assert_int_equal(waitpid(child, &status, 0), child);
    return status;
}

static inline int make_folder(void **state)
{
    strcpy(folder, "/var/tmp/inspan-store-XXXXXX"); // NOLINT(*insecureAPI.strcpy): it fits
    if (!mkdtemp(folder))
        return -1;
    snprintf(directory, sizeof directory, "%s/job.inspan", folder);
    return uv_loop_init(&loop);
}

static inline int remove_entry(const char *path, const struct stat *status, int type,
                               struct FTW *place)
{
    return remove(path);
}

static inline int remove_tree(const char *path)
{
    return nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static inline int remove_folder(void **state)
{
    reply.came = false;
    if (store)
        close_store();
    return remove_tree(folder) || uv_loop_close(&loop);
}
