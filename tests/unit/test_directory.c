#include "tests/unit/sandbox.h"

#include "common/claim.h"
#include "transport/directory.h"

static void assert_found(const char *given, const char *in_sandbox)
{
    char path[PATH_MAX];
    assert_int_equal(directory_find(given, path, NULL), 0);
    assert_memory_equal(path, sandbox, strlen(sandbox));
    assert_string_equal(path + strlen(sandbox), in_sandbox);
}

static mode_t mode_of(const char *path)
{
    struct stat status;
    assert_int_equal(stat(path, &status), 0);
    return status.st_mode & 07777;
}

static void each_source_beats_the_one_before(void **state)
{
    char host[HOST_NAME_MAX + 1];
    char expected[128];
    gethostname(host, sizeof host);
    snprintf(expected, sizeof expected, "/.inspan/%s", host);
    setenv("HOME", sandbox, 1);
    setenv("INSPAN_DIR", "", 1);
    assert_found(NULL, expected);
    assert_null(directory_allocation());
    setenv("PBS_JOBID", "12.head", 1);
    assert_found(NULL, "/.inspan/12.head");
    setenv("SLURM_JOB_ID", "34", 1);
    assert_string_equal(directory_allocation(), "34");
    setenv("INSPAN_ROOT", "root/", 1);
    assert_found(NULL, "/root/34");
    setenv("INSPAN_DIR", "set", 1);
    assert_found(NULL, "/set");
    assert_found("given", "/given");
    assert_false(exists(".inspan"));
}

static void a_job_id_stays_one_part_of_the_path(void **state)
{
    setenv("INSPAN_ROOT", sandbox, 1);
    setenv("PBS_JOBID", "../a b[1]", 1);
    assert_found(NULL, "/%2E.%2Fa%20b%5B1%5D");
}

static void empty_and_overlong_paths_are_refused(void **state)
{
    char path[PATH_MAX];
    char overlong[PATH_MAX + 1] = "";
    memset(overlong, 'a', PATH_MAX);
    assert_int_equal(directory_find("", path, NULL), INSPAN_EINVAL);
    assert_int_equal(directory_find(overlong, path, NULL), INSPAN_EINVAL);
}

static void find_temporary_root(char root[PATH_MAX])
{
    setenv("HOME", "/dev/null", 1);
    setenv("TMPDIR", sandbox, 1);
    assert_int_equal(directory_root(root, NULL), 0);
}

static void without_a_home_the_root_is_temporary_and_our_own(void **state)
{
    char root[PATH_MAX];
    char name[32];
    find_temporary_root(root);
    snprintf(name, sizeof name, "/inspan-%u", geteuid());
    assert_string_equal(root + strlen(sandbox), name);
    assert_int_equal(symlink(".", root), 0);
    assert_int_equal(directory_root(root, NULL), INSPAN_EDENIED);
}

static void a_temporary_root_of_another_user_is_refused(void **state)
{
    need_root();
    char root[PATH_MAX];
    char path[PATH_MAX];
    find_temporary_root(root);
    assert_int_equal(directory_find(NULL, path, NULL), 0);
    assert_int_equal(mkdir(root, 0755) || chown(root, NOBODY, NOBODY), 0);
    assert_int_equal(directory_prepare(path, NULL), INSPAN_EDENIED);
    assert_int_equal(directory_root(root, NULL), INSPAN_EDENIED);
}

static void a_new_or_unused_directory_becomes_private(void **state)
{
    assert_int_equal(directory_prepare("a/b/c", NULL), 0);
    assert_int_equal(mode_of("a/b/c"), 0700);
    assert_int_equal(mkdir("loose", 0755), 0);
    put_file("loose/log", "", 0644);
    assert_int_equal(directory_prepare("loose", NULL), 0);
    assert_int_equal(mode_of("loose"), 0700);
}

static void a_directory_with_other_uses_is_left_alone(void **state)
{
    assert_int_equal(mkdir("project", 0755), 0);
    put_file("project/paper.tex", "", 0644);
    assert_int_equal(directory_prepare("project", NULL), INSPAN_EDENIED);
    assert_int_equal(mode_of("project"), 0755);
    assert_int_equal(mkdir("public", 0700) || chmod("public", 01777), 0);
    assert_int_equal(directory_prepare("public", NULL), INSPAN_EDENIED);
    assert_int_equal(directory_prepare("project/paper.tex", NULL), INSPAN_ESYSTEM);
}

static void nothing_of_another_user_is_believed(void **state)
{
    need_root();
    uint8_t key[DIRECTORY_KEY_BYTES];
    struct address address = {.socket = "s"};
    assert_int_equal(directory_key(".", true, key, NULL), 0);
    assert_int_equal(directory_write_address(".", &address, NULL), 0);
    assert_int_equal(chown("key", NOBODY, NOBODY) || chown("address", NOBODY, NOBODY), 0);
    assert_int_equal(directory_key(".", true, key, NULL), INSPAN_EDENIED);
    assert_int_equal(directory_read_address(".", &address, NULL), INSPAN_EDENIED);
    assert_int_equal(chown(".", NOBODY, NOBODY), 0);
    assert_int_equal(directory_prepare(sandbox, NULL), INSPAN_EDENIED);
}

static void the_key_is_made_once_and_kept_private(void **state)
{
    uint8_t key[DIRECTORY_KEY_BYTES];
    uint8_t again[DIRECTORY_KEY_BYTES];
    assert_int_equal(directory_key(".", false, key, NULL), INSPAN_EDENIED);
    assert_int_equal(directory_key(".", true, key, NULL), 0);
    assert_int_equal(mode_of("key"), 0600);
    assert_int_equal(directory_key(".", true, again, NULL), 0);
    assert_memory_equal(key, again, sizeof key);

    put_file("key", "short", 0600);
    assert_int_equal(directory_key(".", true, again, NULL), INSPAN_EDENIED);
    put_file("key", "", 0600);
    assert_int_equal(directory_key(".", true, again, NULL), 0);
    assert_memory_not_equal(key, again, sizeof key);
    assert_int_equal(chmod("key", 0640), 0);
    assert_int_equal(directory_key(".", false, again, NULL), INSPAN_EDENIED);
}

static void the_largest_address_comes_back_whole(void **state)
{
    static struct address written = {.pid = INT_MAX, .port = 65535, .ip_count = ADDRESS_MAX_IPS};
    memset(written.host, 'h', sizeof written.host - 1);
    memset(written.socket, 's', sizeof written.socket - 1);
    for (int i = 0; i < ADDRESS_MAX_IPS; i++)
        memset(written.ips[i], 'a' + i, sizeof *written.ips - 1);
    struct address found;
    assert_int_equal(directory_write_address(".", &written, NULL), 0);
    assert_int_equal(directory_read_address(".", &found, NULL), 0);
    assert_string_equal(found.host, written.host);
    assert_string_equal(found.socket, written.socket);
    assert_int_equal(found.pid, written.pid);
    assert_int_equal(found.port, written.port);
    assert_int_equal(found.ip_count, written.ip_count);
    assert_memory_equal(found.ips, written.ips, sizeof found.ips);

    directory_remove_address(".");
    assert_int_equal(directory_read_address(".", &found, NULL), INSPAN_ENOCLUSTER);
    put_file("address", "\x01 \n\nsocket", 0600);
    assert_int_equal(directory_read_address(".", &found, NULL), INSPAN_ENOCLUSTER);
}

static void clearing_spares_a_live_cluster_and_other_files(void **state)
{
    uint8_t key[DIRECTORY_KEY_BYTES];
    struct claim *claim = NULL;
    assert_int_equal(directory_prepare("d", NULL), 0);
    assert_int_equal(directory_key("d", true, key, NULL), 0);
    assert_int_equal(claim_take("d", "broker", false, &claim, NULL), 0);
    put_file("d/log", "", 0600);
    put_file("d/notes", "", 0600);
    directory_clear("d");
    assert_true(exists("d/key"));
    claim_release(claim);
    directory_clear("d");
    assert_false(exists("d/key"));
    assert_int_equal(unlink("d/notes"), 0);
    directory_clear("d");
    assert_false(exists("d"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SANDBOXED(each_source_beats_the_one_before),
        SANDBOXED(a_job_id_stays_one_part_of_the_path),
        SANDBOXED(empty_and_overlong_paths_are_refused),
        SANDBOXED(without_a_home_the_root_is_temporary_and_our_own),
        SANDBOXED(a_temporary_root_of_another_user_is_refused),
        SANDBOXED(a_new_or_unused_directory_becomes_private),
        SANDBOXED(a_directory_with_other_uses_is_left_alone),
        SANDBOXED(nothing_of_another_user_is_believed),
        SANDBOXED(the_key_is_made_once_and_kept_private),
        SANDBOXED(the_largest_address_comes_back_whole),
        SANDBOXED(clearing_spares_a_live_cluster_and_other_files),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
