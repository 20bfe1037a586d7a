/* The parts of the command executor that need no worker. */
#include "tests/unit/sandbox.h"

#include "common/alloc.h"
#include "transport/digest.h"
#include "worker/command/binary.h"
#include "worker/command/draft.h"
#include "worker/command/family.h"
#include "worker/command/folders.h"

#include <dirent.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>

static int count_entries(const char *path)
{
    DIR *listing = must(opendir(path));
    int count = -2;
    while (readdir(listing))
        count++;
    closedir(listing);
    return count;
}

/* Leaves `count` processes that have lost their parent and session, and returns when they have. */
static void leave_daemons(int count)
{
    const pid_t child = fork();
    for (int i = 0; child == 0 && i < count; i++) {
        if (fork() == 0) {
            setsid();
            prctl(PR_SET_NAME, "a) Z 1 (b");
            alarm(60);
            pause();
        }
    }
    if (child == 0)
        _exit(0);
    assert_int_equal(exit_status_of(child), 0);
}

static void end_daemons(struct family *family, size_t count)
{
    assert_int_equal(family_signal(family, 0, SIGKILL), count);
    for (size_t i = 0; i < count; i++)
        assert_true(wait(NULL) > 0);
    family_look(family);
    assert_int_equal(family->count, 0);
    family_fini(family);
}

static void daemons_stay_in_the_family(void **state)
{
    struct family family = {0};
    family_look(&family);
    assert_int_equal(family.count, 0);
    leave_daemons(3);
    family_look(&family);
    assert_int_equal(family.count, 3);
    for (size_t i = 0; i < family.count; i++)
        assert_int_equal(family.members[i].parent, getpid());
    end_daemons(&family, 3);
}

static void shared_pages_count_once(void **state)
{
    const size_t size = 128 * MIB;
    void *pages = mmap(NULL, size, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    assert_ptr_not_equal(pages, MAP_FAILED);
    leave_daemons(4);
    munmap(pages, size);
    struct family family = {0};
    family_look(&family);
    assert_true(family_memory(&family, UINT64_MAX) >= 4 * size);
    assert_in_range(family_memory(&family, 2 * size), size, 2 * size);
    end_daemons(&family, 4);
}

static void removing_a_tree_follows_no_link(void **state)
{
    assert_int_equal(folders_make("tree/a//b/", "", NULL), 0);
    assert_int_equal(folders_make("kept", "", NULL), 0);
    put_file("kept/file", "", 0600);
    put_file("tree/a/b/file", "", 0400);
    assert_int_equal(symlink("../../kept", "tree/a/link"), 0);
    assert_int_equal(chmod("tree/a/b", 0), 0);
    folders_remove("tree");
    assert_false(exists("tree"));
    assert_true(exists("kept/file"));
    inspan_error error;
    assert_int_equal(folders_make("kept/file/a", "for it", &error), INSPAN_ESYSTEM);
    assert_string_equal(error.message,
                        "cannot make the directory kept/file/a for it: Not a directory");
}

static void a_den_is_renewed_whatever_was_done_to_it(void **state)
{
    setenv("TMPDIR", sandbox, 1);
    struct den den = {0};
    assert_int_equal(den_open(&den, NULL), 0);
    for (int deed = 0; deed < 5; deed++) {
        assert_int_equal(chdir(den.temporary), 0);
        if (deed == 1)
            put_file("file", "", 0600);
        if (deed == 2)
            chmod(".", 0777);
        if (deed >= 3)
            folders_remove(deed == 3 ? den.temporary : den.path);
        assert_int_equal(den_renew(&den, NULL), 0);
        struct stat status;
        assert_int_equal(stat(den.temporary, &status), 0);
        assert_int_equal(status.st_mode & ALLPERMS, 0700);
        assert_int_equal(count_entries(den.temporary), 0);
    }
    den_close(&den);
    assert_int_equal(count_entries(sandbox), 0);
}

static void what_a_killed_executor_left_is_cleared(void **state)
{
    setenv("TMPDIR", sandbox, 1);
    struct den living = {0}, den = {0};
    assert_int_equal(den_open(&living, NULL), 0);
    const pid_t killed = fork();
    if (killed == 0)
        _exit(den_open(&den, NULL) || draft_open(&(struct draft){0}, &den, "out/a", 1, NULL));
    assert_int_equal(exit_status_of(killed), 0);
    assert_int_equal(count_entries("out"), 1);
    assert_int_equal(den_open(&den, NULL), 0);
    assert_int_equal(count_entries("out"), 0);
    den_close(&den);
    assert_true(exists(living.temporary));
    den_close(&living);
    assert_int_equal(count_entries("."), 1);
}

static void a_draft_replaces_only_a_file(void **state)
{
    const struct den none = {0};
    struct draft draft = {0};
    assert_int_equal(mkfifo("fifo", 0600), 0);
    static const char *const others[] = {"fifo", ".", "new/", "fifo/a"};
    for (size_t i = 0; i < COUNT_OF(others); i++)
        assert_int_not_equal(draft_open(&draft, &none, others[i], 1, NULL), 0);
    put_file("old", "old", 0600);
    assert_int_equal(draft_open(&draft, &none, "old", 1, NULL), 0);
    assert_int_equal(draft_publish(&draft, "old", NULL), 0);
    draft_close(&draft, &none);
    struct stat status;
    assert_int_equal(stat("old", &status), 0);
    assert_int_equal(status.st_size, 0);
    assert_int_equal(status.st_mode & ALLPERMS, 0644);
    assert_int_equal(count_entries("."), 2);
}

static void expect_found(const char *name, bool absolute, const char *expected)
{
    char *path = NULL;
    inspan_error error;
    const int code = binary_find(name, absolute, &path, &error);
    assert_string_equal(code == 0 ? path : error.message, expected);
    free(path);
}

static void programs_are_found_as_by_a_shell(void **state)
{
    assert_int_equal(folders_make("a/tool", "", NULL) | folders_make("b", "", NULL), 0);
    put_file("b/tool", "", 0700);
    put_file("b/text", "", 0600);
    put_file("here", "", 0700);
    setenv("PATH", "none:a:b", 1);
    expect_found("tool", false, "b/tool");
    char *absolute = must_format("%s/b/tool", sandbox);
    expect_found("tool", true, absolute);
    free(absolute);
    expect_found("b/text", false, "cannot start b/text: Permission denied");
    expect_found("here", false, "cannot start here: it is not on PATH; write ./here");
    setenv("PATH", "b:", 1);
    expect_found("here", false, "./here");
}

static void a_program_may_be_touched_but_not_changed(void **state)
{
    uint8_t digest[DIGEST_BYTES];
    put_file("tool", "one", 0700);
    assert_int_equal(digest_file("tool", digest, NULL), 0);
    struct binary binary = {"tool"};
    binary_expect(&binary, digest);
    assert_int_equal(binary_check(&binary, NULL), 0);
    put_file("copy", "one", 0700);
    assert_int_equal(rename("copy", "tool"), 0);
    assert_int_equal(binary_check(&binary, NULL), 0);
    put_file("tool", "other", 0700);
    assert_int_equal(binary_check(&binary, NULL), INSPAN_ECHANGED);

    struct binary system = {"/bin/sh"};
    binary_expect(&system, digest);
    assert_int_equal(binary_check(&system, NULL), 0);
}

int main(void)
{
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(daemons_stay_in_the_family),
        cmocka_unit_test(shared_pages_count_once),
        SANDBOXED(removing_a_tree_follows_no_link),
        SANDBOXED(a_den_is_renewed_whatever_was_done_to_it),
        SANDBOXED(what_a_killed_executor_left_is_cleared),
        SANDBOXED(a_draft_replaces_only_a_file),
        SANDBOXED(programs_are_found_as_by_a_shell),
        SANDBOXED(a_program_may_be_touched_but_not_changed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
