/* A disk that fills or fails under a store. The program's own fsync and fdatasync stand in for
 * those of libc, since NFS tells of a full quota only when it is asked to sync. */
#include "tests/unit/store_fixture.h"

#include <errno.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#define ITEM_BYTES (64 * KIB)
#define ROWS 640 /* 40 MiB */
#define ROOM_BYTES (6 * MIB)
#define LONG_MS 600000

static atomic_int sync_error;
static atomic_uint syncs;

__attribute__((visibility("default"))) int fsync(int fd)
{
    syncs++;
    if (!sync_error)
        return (int)syscall(SYS_fsync, fd);
    errno = sync_error;
    return -1;
}

__attribute__((visibility("default"))) int fdatasync(int fd) // NOLINT(*parameter-name)
{
    return fsync(fd);
}

/* Ways to be out of room. */
typedef void (*limit_fn)(bool on);

static void limit_file_size(bool on)
{
    struct rlimit limit;
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &limit), 0);
    limit.rlim_cur = on ? ROOM_BYTES : limit.rlim_max;
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &limit), 0);
}

static void limit_disk(bool on)
{
    assert_int_equal(mount(NULL, folder, NULL, MS_REMOUNT, on ? "size=6m" : "size=99m"), 0);
}

static void limit_quota(bool on)
{
    sync_error = on ? EDQUOT : 0;
}

static limit_fn limit;
static bool may_mount;
static uint64_t acknowledged, refused;

static int set_up(void **state)
{
    limit = *(limit_fn *)*state;
    acknowledged = refused = 0;
    return make_folder(state) ||
           (limit == limit_disk && may_mount && mount("none", folder, "tmpfs", 0, "size=99m"));
}

static int tear_down(void **state)
{
    limit_file_size(false);
    limit_quota(false);
    if (limit == limit_disk && may_mount)
        umount2(folder, MNT_DETACH);
    return remove_folder(state);
}

static void on_row(void *user, const inspan_error *error)
{
    assert_true(error ? error->code == INSPAN_EFULL : refused == 0);
    acknowledged += !error;
    refused += !!error;
}

static void write_past_the_limit(uint64_t full_wait_ms)
{
    if (limit == limit_disk && !may_mount)
        skip();
    create_store(full_wait_ms);
    send_row(1, make_row(0, 1, ITEM_BYTES), on_row);
    while (!acknowledged)
        turn();
    limit(true);
    for (uint64_t i = 1; i < ROWS; i++)
        send_row(1, make_row(i, 1, ITEM_BYTES), on_row);
}

static void check_prefix(void)
{
    assert_int_equal(get_spans(1, ROW_PACKAGES), 0);
    assert_int_equal(reply.count, 1);
    assert_in_range(reply.spans[0].end, acknowledged, ROWS);
    assert_int_equal(read_back(1, (struct span){0, reply.spans[0].end}, ITEM_BYTES), 0);
}

static void without_room_writes_fail_and_reads_go_on(void **state)
{
    write_past_the_limit(50);
    check_prefix();
    assert_int_not_equal(refused, 0);
    assert_int_equal(acknowledged + refused, ROWS);
    limit(false);
    assert_int_equal(put_job(2, "late"), INSPAN_EFULL);
    assert_non_null(strstr(reply.error.message, "make room"));
    reopen();
    check_prefix();
    assert_int_equal(put_job(2, "later"), 0);
}

/* Syncs that fail, and those of checkpoints that cannot end, tell that it is trying. */
static void await_tries(void)
{
    alarm(120);
    for (unsigned tries = 0; tries < 8; usleep(1000)) {
        const uint64_t before = acknowledged;
        tries += atomic_exchange(&syncs, 0) != 0;
        uv_run(&loop, UV_RUN_NOWAIT);
        tries = acknowledged == before ? tries : 0;
    }
    assert_in_range(acknowledged, 1, ROWS - 1);
}

static void work_goes_on_if_room_comes_in_time(void **state)
{
    write_past_the_limit(LONG_MS);
    await_tries();
    limit(false);
    check_prefix();
    assert_int_equal(acknowledged, ROWS);
    reopen();
    check_prefix();
}

static void closing_does_not_wait_for_room(void **state)
{
    write_past_the_limit(LONG_MS);
    await_tries();
    close_store();
    assert_int_not_equal(refused, 0);
    limit(false);
    assert_int_equal(open_with((struct store_options){0}), 0);
    check_prefix();
}

static void half_of_a_large_row_leaves_no_trace(void **state)
{
    create_store(0);
    assert_int_equal(put(1, 0, 1, 8), 0);
    limit(true);
    assert_int_equal(put(1, 0, 1, 40 * MIB), INSPAN_EFULL);
    assert_int_equal(read_back(1, (struct span){0, 1}, 8), 0);
    limit(false);
    reopen();
    assert_true(size_of(FILE_DATABASE) > (off_t)MIB);
    assert_int_equal(put_job(2, "another"), 0);
    assert_int_equal(forget(2), 0);
    assert_in_range(size_of(FILE_DATABASE), 1, 128 * KIB);
    assert_int_equal(read_back(1, (struct span){0, 1}, 8), 0);
}

static void nothing_is_acknowledged_without_a_sync(void **state)
{
    create_store(LONG_MS);
    sync_error = EIO;
    assert_int_equal(put(1, 0, 1, 8), INSPAN_ESYSTEM);
    assert_non_null(strstr(reply.error.message, strerror(EIO)));
    sync_error = 0;
    assert_int_equal(put(1, 1, 1, 8), INSPAN_ESYSTEM);
    assert_int_equal(get(1, EVERYTHING, 0), 0);
    assert_int_equal(reply.count, 0);
}

static void a_store_that_cannot_be_made_leaves_nothing(void **state)
{
    limit_quota(true);
    assert_int_equal(open_with((struct store_options){.create = true}), INSPAN_EFULL);
    close_store();
    assert_int_equal(size_of("."), -1);
}

#define UNDER(way, test)                                                                           \
    {                                                                                              \
#test " (" #way ")", test, set_up, tear_down, &(limit_fn)                                  \
        {                                                                                          \
            way                                                                                    \
        }                                                                                          \
    }
#define UNDER_EACH(test)                                                                           \
    UNDER(limit_disk, test), UNDER(limit_file_size, test), UNDER(limit_quota, test)

int main(void)
{
    may_mount = unshare(CLONE_NEWNS) == 0 && mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0;
    const struct CMUnitTest tests[] = {
        UNDER_EACH(without_room_writes_fail_and_reads_go_on),
        UNDER_EACH(work_goes_on_if_room_comes_in_time),
        UNDER_EACH(closing_does_not_wait_for_room),
        UNDER(limit_file_size, half_of_a_large_row_leaves_no_trace),
        UNDER(limit_quota, nothing_is_acknowledged_without_a_sync),
        UNDER(limit_quota, a_store_that_cannot_be_made_leaves_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
