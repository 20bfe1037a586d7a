/* The calls of the store, one by one, and its limits. */
#include "tests/unit/store_fixture.h"

static void assert_span(size_t position, uint64_t first, uint64_t end)
{
    assert_int_equal(reply.spans[position].first, first);
    assert_int_equal(reply.spans[position].end, end);
}

static void a_missing_store_fails_every_call_and_makes_nothing(void **state)
{
    assert_int_equal(open_with((struct store_options){0}), INSPAN_ENOTFOUND);
    assert_int_equal(put_job(1, "x"), INSPAN_ENOTFOUND);
    assert_int_equal(get(1, EVERYTHING, 0), INSPAN_ENOTFOUND);
    assert_int_equal(forget(1), INSPAN_ENOTFOUND);
    close_store();
    assert_int_equal(size_of("."), -1);
}

static void jobs_come_back_in_order_of_key(void **state)
{
    create_store(0);
    assert_int_equal(put_job(INT64_MAX, ""), 0);
    assert_int_equal(put_job(7, "first"), 0);
    assert_int_equal(put_job(7, "second"), 0);
    reopen();
    assert_int_equal(reply.count, 3);
    assert_int_equal(reply.jobs[1].key, 7);
    assert_int_equal(reply.jobs[1].record.size, 6);
    assert_memory_equal(reply.jobs[1].record.data, "second", 6);
    assert_int_equal(reply.jobs[2].key, INT64_MAX);
    assert_int_equal(reply.jobs[2].record.size, 0);
}

static void a_closed_store_is_one_private_file_and_an_empty_one_nothing(void **state)
{
    assert_int_equal(mkdir(directory, 0755), 0);
    create_store(0);
    close_store();
    struct stat status;
    assert_int_equal(stat(directory, &status), 0);
    assert_int_equal(status.st_mode & 0777, 0700);
    assert_int_equal(size_of(FILE_LOG), -1);
    assert_int_equal(size_of(FILE_MARK), -1);

    assert_int_equal(open_with((struct store_options){0}), 0);
    assert_int_equal(put(1, 0, 1000, 1000), 0);
    store_forget_job(store, 1, NULL, NULL);
    assert_int_equal(close_store(), 0);
    assert_int_equal(size_of("."), -1);
}

static void the_directory_may_be_deep_and_oddly_named(void **state)
{
    for (int level = 0; level < 10; level++) {
        assert_int_equal(mkdir(directory, 0700), 0);
        sprintf(strchr(directory, '\0'), "/file:%0200d?mode=ro#-wal", level);
    }
    create_store(0);
    reopen();
    assert_int_equal(reply.count, 1);
}

static void get_stops_after_the_row_that_passes_the_weight(void **state)
{
    create_store(0);
    for (uint64_t first = 0; first < 50; first += 10)
        assert_int_equal(put(1, first, 10, 16), 0);
    const uint64_t weight = 10 * (16 + ITEM_OVERHEAD_BYTES);
    const uint64_t cases[][2] = {{0, 1}, {weight - 1, 1}, {weight, 2}, {UINT64_MAX, 5}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(get(1, EVERYTHING, cases[i][0]), 0);
        assert_int_equal(reply.count, cases[i][1]);
    }
}

static void every_index_can_be_used(void **state)
{
    create_store(0);
    const uint64_t firsts[] = {0, UINT32_MAX - 1, INT64_MAX - 1, UINT64_MAX - 4};
    for (size_t i = 0; i < COUNT_OF(firsts); i++)
        assert_int_equal(put(1, firsts[i], 4, 8), 0);
    for (size_t i = 0; i < COUNT_OF(firsts); i++) {
        assert_int_equal(read_back(1, (struct span){firsts[i], firsts[i] + 4}, 8), 0);
        assert_int_equal(get_spans(1, ROW_PACKAGES), 0);
        assert_span(i, firsts[i], firsts[i] + 4);
    }
}

static off_t largest_log_until_reply(void)
{
    off_t largest = 0;
    while (!reply.came) {
        const off_t size = size_of(FILE_LOG);
        largest = MAX(largest, size);
        uv_run(&loop, UV_RUN_NOWAIT);
        usleep(1000);
    }
    assert_int_equal(await(), 0);
    return largest;
}

static void the_largest_item_goes_through_a_small_log(void **state)
{
    create_store(0);
    send_row(1, make_row(0, 1, LIMIT_ITEM_BYTES), on_done);
    assert_in_range(largest_log_until_reply(), 1, 32 * MIB);
    reopen();
    assert_int_equal(read_back(1, (struct span){0, 1}, LIMIT_ITEM_BYTES), 0);
    store_erase(store, 1, ROW_PACKAGES, EVERYTHING, on_done, NULL);
    assert_in_range(largest_log_until_reply(), 1, 32 * MIB);
}

static unsigned acknowledged;

static void on_counted(void *user, const inspan_error *error)
{
    assert_null(error);
    acknowledged++;
}

static void forgetting_gives_space_back_and_lets_others_through(void **state)
{
    create_store(0);
    assert_int_equal(put_job(2, "the other"), 0);
    for (uint64_t i = 0; i < 2000; i++) {
        send_row(1, make_row(4 * i, 4, 16 * KIB), NULL);
        send_row(2, make_row(i, 1, 1000), NULL);
    }
    reopen();
    assert_true(size_of(FILE_DATABASE) > (off_t)(125 * MIB));

    acknowledged = 0;
    store_forget_job(store, 1, on_done, NULL);
    send_row(2, make_row(2000, 1, 1000), on_counted);
    send_row(1, make_row(0, 1, 5), on_counted);
    assert_int_equal(await(), 0);
    assert_int_equal(acknowledged, 2);
    assert_in_range(size_of(FILE_DATABASE) + size_of(FILE_LOG), 2 * MIB, 20 * MIB);
    assert_int_equal(read_back(2, (struct span){0, 2001}, 1000), 0);
    assert_int_equal(get_spans(1, ROW_PACKAGES), 0);
    assert_int_equal(reply.count, 1);
    assert_span(0, 0, 1);
}

static uint64_t bytes_read_so_far(void)
{
    char text[64] = "";
    FILE *counters = fopen("/proc/self/io", "re");
    if (!counters)
        skip();
    assert_non_null(fgets(text, sizeof text, counters));
    fclose(counters);
    return strtoull(text + strlen("rchar:"), NULL, 10);
}

static void opening_and_spans_read_no_items(void **state)
{
    create_store(0);
    for (uint64_t i = 0; i < 4000; i++)
        send_row(1, make_row(1024 * i, 1024, 16), NULL);
    close_store();
    const uint64_t before = bytes_read_so_far();
    assert_int_equal(open_with((struct store_options){0}), 0);
    assert_int_equal(get_spans(1, ROW_PACKAGES), 0);
    assert_in_range(bytes_read_so_far() - before, 1, 512 * KIB);
    assert_int_equal(reply.count, 1);
    assert_span(0, 0, 4000 * 1024);
}

static void a_reader_cannot_write(void **state)
{
    create_store(0);
    assert_int_equal(put(1, 0, 3, 8), 0);
    close_store();
    assert_int_equal(open_with((struct store_options){.read_only = true}), 0);
    assert_int_equal(forget(1), INSPAN_ESYSTEM);
    assert_int_equal(put(1, 0, 3, 9), INSPAN_ESYSTEM);
    assert_int_equal(read_back(1, (struct span){0, 3}, 8), 0);
    close_store();
    assert_int_equal(size_of(FILE_LOG), -1);
}

static void an_owner_keeps_others_out_until_it_is_taken_over(void **state)
{
    create_store(0);
    struct store *first = store;
    assert_int_equal(open_with((struct store_options){.create = true}), INSPAN_EBUSY);
    close_store();
    assert_int_equal(open_with((struct store_options){.take_over = true}), 0);
    assert_int_equal(put(1, 0, 10, 8), 0);
    struct store *second = store;

    store = first;
    assert_int_equal(forget(1), INSPAN_EBUSY);
    assert_int_equal(get(1, EVERYTHING, 0), INSPAN_EBUSY);
    close_store();
    store = second;
    reopen();
    assert_int_equal(read_back(1, (struct span){0, 10}, 8), 0);
}

static void a_displaced_owners_late_write_does_no_harm(void **state)
{
    create_store(0);
    assert_int_equal(put(1, 0, 10, 8), 0);
    struct store *first = store;
    const int late[] = {open(path_of(FILE_DATABASE), O_WRONLY), open(path_of(FILE_LOG), O_WRONLY)};
    assert_int_equal(open_with((struct store_options){.take_over = true}), 0);
    for (size_t i = 0; i < COUNT_OF(late); i++) {
        assert_int_equal(pwrite(late[i], "late", 4, 100), 4);
        close(late[i]);
    }
    reopen();
    assert_int_equal(read_back(1, (struct span){0, 10}, 8), 0);
    close_store();
    store = first;
    close_store();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORE_TEST(a_missing_store_fails_every_call_and_makes_nothing),
        STORE_TEST(jobs_come_back_in_order_of_key),
        STORE_TEST(a_closed_store_is_one_private_file_and_an_empty_one_nothing),
        STORE_TEST(the_directory_may_be_deep_and_oddly_named),
        STORE_TEST(get_stops_after_the_row_that_passes_the_weight),
        STORE_TEST(every_index_can_be_used),
        STORE_TEST(the_largest_item_goes_through_a_small_log),
        STORE_TEST(forgetting_gives_space_back_and_lets_others_through),
        STORE_TEST(opening_and_spans_read_no_items),
        STORE_TEST(a_reader_cannot_write),
        STORE_TEST(a_displaced_owners_late_write_does_no_harm),
        STORE_TEST(an_owner_keeps_others_out_until_it_is_taken_over),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
