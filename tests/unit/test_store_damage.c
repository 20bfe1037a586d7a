/* Stores whose files have been damaged, or are of another format. */
#include "tests/unit/store_fixture.h"

#include <sqlite3.h>

#define ROWS 300
#define SPAN ((struct span){0, 4 * ROWS})

static const char *const names[] = {FILE_DATABASE, FILE_LOG, FILE_MARK};

enum {
    DATABASE,
    LOG,
    MARK
};

/* The files of a store. A missing one has no blob. */
struct files {
    struct slice bytes[COUNT_OF(names)];
};

static struct files load_files(void)
{
    struct files files = {0};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        FILE *file = fopen(path_of(names[i]), "re");
        if (!file)
            continue;
        const struct slice bytes = files.bytes[i] = slice_alloc(size_of(names[i]));
        assert_int_equal(fread(bytes.data, 1, bytes.size, file), bytes.size);
        fclose(file);
    }
    return files;
}

static void release_files(struct files *files)
{
    for (size_t i = 0; i < COUNT_OF(names); i++)
        slice_release(&files->bytes[i]);
}

static void save_files(const struct files *files)
{
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const struct slice *bytes = &files->bytes[i];
        unlink(path_of(names[i]));
        if (!bytes->blob)
            continue;
        FILE *file = fopen(path_of(names[i]), "we");
        assert_non_null(file);
        assert_int_equal(fwrite(bytes->data, 1, bytes->size, file), bytes->size);
        assert_int_equal(fclose(file), 0);
    }
}

static void assert_untouched(const struct files *expected)
{
    struct files now = load_files();
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const struct slice *bytes = &expected->bytes[i];
        assert_int_equal(now.bytes[i].size, bytes->size);
        assert_memory_equal(now.bytes[i].data, bytes->data, bytes->size);
    }
    release_files(&now);
}

/* Job 1 has rows that are inline, and job 2 rows in parts. Half are in the log. */
static void fill_store(void)
{
    create_store(0);
    assert_int_equal(put_job(2, "the other"), 0);
    for (uint64_t i = 0; i < ROWS; i++) {
        if (i == ROWS / 2)
            reopen();
        send_row(1, make_row(4 * i, 4, 16), NULL);
        send_row(2, make_row(4 * i, 4, 200), NULL);
    }
    assert_int_equal(get_spans(1, ROW_PACKAGES), 0);
}

static struct files closed_files(void)
{
    fill_store();
    close_store();
    return load_files();
}

static struct files crashed_files(void)
{
    assert_int_equal(end_of(start_child(fill_store)), 0);
    return load_files();
}

/* Whatever a call gives without an error must be right and complete. */
static int read_everything(void)
{
    int code = open_with((struct store_options){.create = true});
    assert_true(code || reply.count == 2);
    for (uint64_t key = 1; key <= 2 && !code; key++) {
        code = get_spans(key, ROW_PACKAGES);
        assert_true(code || (reply.count == 1 && !memcmp(reply.spans, &SPAN, sizeof SPAN)));
        code = code ? code : read_back(key, SPAN, key == 1 ? 16 : 200);
    }
    return code;
}

/* Returns the error that a store with these files gives, if any. */
static int try_files(const struct files *files)
{
    save_files(files);
    const int code = read_everything();
    if (code) {
        assert_int_equal(put_job(3, "more"), code);
        assert_int_equal(forget(1), code);
        assert_int_equal(get(1, SPAN, 0), code);
        assert_non_null(strstr(reply.error.message, directory));
    }
    close_store();
    if (code)
        assert_untouched(files);
    return code;
}

static int try_flipped(struct files *files, size_t which, size_t at, uint8_t bits)
{
    uint8_t *bytes = must(files->bytes[which].data);
    bytes[at] ^= bits;
    const int code = try_files(files);
    bytes[at] ^= bits;
    return code;
}

static int try_cut(struct files files, size_t which, size_t size)
{
    files.bytes[which].size = size;
    return try_files(&files);
}

static void a_flipped_byte_in_the_database_is_reported_or_harmless(void **state)
{
    struct files files = closed_files();
    assert_int_equal(try_files(&files), 0);
    for (size_t at = 0; at < 100; at++) {
        const bool in_version = at >= 60 && at < 64;
        assert_int_equal(try_flipped(&files, DATABASE, at, 0x40),
                         in_version ? INSPAN_EPROTOCOL : INSPAN_EDAMAGED);
    }
    /* A few pages, such as those that only writing needs, are not read. */
    uint64_t random = 1;
    size_t unread_pages = 0;
    for (size_t page = 0; page < files.bytes[DATABASE].size; page += FORMAT_PAGE_BYTES) {
        const int code = try_flipped(&files, DATABASE, page + 4, 1); /* how many cells it has */
        const size_t at = page + 100 + next_random(&random) % (FORMAT_PAGE_BYTES - 100);
        assert_true(code == 0 || code == INSPAN_EDAMAGED);
        assert_int_equal(try_flipped(&files, DATABASE, at, 1 << at % 8), code);
        unread_pages += code == 0;
    }
    assert_in_range(unread_pages, 0, 6);
    release_files(&files);
}

static void a_cut_or_emptied_database_is_reported(void **state)
{
    struct files files = closed_files();
    const size_t whole = files.bytes[DATABASE].size;
    const size_t sizes[] = {
        0, 1, 99, FORMAT_PAGE_BYTES, whole / 2, whole - FORMAT_PAGE_BYTES, whole - 1};
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        assert_int_equal(try_cut(files, DATABASE, sizes[i]), INSPAN_EDAMAGED);
    fill_item(files.bytes[DATABASE].data, whole, 1);
    assert_int_equal(try_files(&files), INSPAN_EDAMAGED);
    release_files(&files);
}

static void damage_to_the_log_of_a_crashed_store_is_reported(void **state)
{
    struct files files = crashed_files();
    const size_t whole = files.bytes[LOG].size;
    assert_int_equal(try_files(&files), 0);
    uint64_t random = 1;
    for (size_t i = 0; i < 100; i++) {
        const size_t at = i < 60 ? i : next_random(&random) % whole;
        assert_int_equal(try_flipped(&files, LOG, at, 1 << i % 8), INSPAN_EDAMAGED);
    }
    for (size_t size = 0; size < whole; size += whole / 7)
        assert_int_equal(try_cut(files, LOG, size), INSPAN_EDAMAGED);
    assert_int_equal(try_cut(files, DATABASE, 0), INSPAN_EDAMAGED);
    assert_int_equal(try_cut(files, DATABASE, 20 * FORMAT_PAGE_BYTES), INSPAN_EDAMAGED);
    assert_int_equal(try_flipped(&files, MARK, 1, 1), 0);
    slice_release(&files.bytes[LOG]);
    assert_int_equal(try_files(&files), INSPAN_EDAMAGED);
    release_files(&files);
}

static void run_sqlite(const char *sql)
{
    sqlite3 *sqlite;
    assert_int_equal(sqlite3_open(path_of(FILE_DATABASE), &sqlite), SQLITE_OK);
    assert_int_equal(sqlite3_exec(sqlite, sql, NULL, NULL, NULL), SQLITE_OK);
    sqlite3_close(sqlite);
}

static void checksum_pages(struct slice *database)
{
    const size_t body = FORMAT_PAGE_BYTES - FORMAT_PAGE_CHECKSUM_BYTES;
    for (size_t page = 0; page < database->size; page += FORMAT_PAGE_BYTES) {
        const uint64_t checksum = htole64(format_checksum(page, database->data + page, body));
        memcpy(database->data + page + body, &checksum, sizeof checksum);
    }
}

/* As when memory fails between the row's checksum and the page's. */
static int try_changed(const struct files *files, const char *sql)
{
    save_files(files);
    run_sqlite(sql);
    struct files changed = load_files();
    checksum_pages(&changed.bytes[DATABASE]);
    save_files(&changed);
    release_files(&changed);
    int code = open_with((struct store_options){0});
    for (uint64_t key = 1; key <= 2 && !code; key++) {
        for (enum row_kind kind = ROW_PACKAGES; kind <= ROW_RESULTS && !code; kind++) {
            store_get(store, key, kind, EVERYTHING, UINT64_MAX, on_rows, NULL);
            code = await();
        }
    }
    close_store();
    return code;
}

static void checksums_cover_bytes_key_kind_and_range(void **state)
{
    static const char *const changes[] = {
        "UPDATE jobs SET record = CAST('the jab' AS BLOB) WHERE key = 1",
        "UPDATE jobs SET key = 3 WHERE key = 1",
        "UPDATE batches SET job = job + 2; UPDATE batches SET job = 5 - job",
        "UPDATE batches SET kind = 1 WHERE job = 1",
        "UPDATE batches SET last_index = last_index + 1",
        "UPDATE batches SET count = 2",
        "UPDATE batches SET count = 0",
        "UPDATE batches SET data_size = data_size - 20, offsets_size = 20",
        "UPDATE batches SET data_size = -1",
        "UPDATE batches SET bytes = zeroblob(64) WHERE job = 1",
        "UPDATE parts SET bytes = zeroblob(800) WHERE id = 7",
        "UPDATE parts SET bytes = zeroblob(801) WHERE id = 7",
        "DELETE FROM parts WHERE id = 7",
    };
    struct files files = closed_files();
    assert_int_equal(try_changed(&files, "UPDATE batches SET count = count"), 0);
    for (size_t i = 0; i < COUNT_OF(changes); i++)
        assert_int_equal(try_changed(&files, changes[i]), INSPAN_EDAMAGED);
    release_files(&files);
}

static void assert_refused(int code, const char *words)
{
    struct files files = load_files();
    assert_int_equal(open_with((struct store_options){.create = true}), code);
    assert_non_null(strstr(reply.error.message, words));
    close_store();
    assert_untouched(&files);
    release_files(&files);
}

static void a_newer_format_and_another_programs_database_are_refused(void **state)
{
    create_store(0);
    close_store();
    run_sqlite("PRAGMA user_version = 99");
    assert_refused(INSPAN_EPROTOCOL, "format 99");
    assert_int_equal(unlink(path_of(FILE_DATABASE)), 0);
    run_sqlite("CREATE TABLE notes(text)");
    assert_refused(INSPAN_EDAMAGED, "not a database of inspan's");
}

static void looking_at_a_crashed_store_does_no_harm(void **state)
{
    struct files files = crashed_files();
    run_sqlite("PRAGMA integrity_check");
    assert_int_equal(open_with((struct store_options){.read_only = true}), 0);
    assert_int_equal(read_back(2, SPAN, 200), 0);
    close_store();
    assert_untouched(&files);
    release_files(&files);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORE_TEST(a_flipped_byte_in_the_database_is_reported_or_harmless),
        STORE_TEST(a_cut_or_emptied_database_is_reported),
        STORE_TEST(damage_to_the_log_of_a_crashed_store_is_reported),
        STORE_TEST(checksums_cover_bytes_key_kind_and_range),
        STORE_TEST(a_newer_format_and_another_programs_database_are_refused),
        STORE_TEST(looking_at_a_crashed_store_does_no_harm),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
