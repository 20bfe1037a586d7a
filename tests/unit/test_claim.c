#include "tests/unit/sandbox.h"

#include "common/claim.h"
#include "common/owner.h"
#include "common/util.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>

#define TAKERS 8
#define FIRST "d/store.claim.1"

static bool lose_link_replies;
static void (*before_link)(void);

/* Stands in for the C library's, to play a file system that is slow or that loses replies. */
int link(const char *from, const char *to)
{
    void (*const interlude)(void) = before_link;
    before_link = NULL;
    if (interlude)
        interlude();
    const int result = linkat(AT_FDCWD, from, AT_FDCWD, to, 0);
    if (result != 0 || !lose_link_replies)
        return result;
    errno = EEXIST;
    return -1;
}

static struct claim *take(bool take_over)
{
    struct claim *claim = NULL;
    mkdir("d", 0700);
    assert_int_equal(claim_take("d", "store", take_over, &claim, NULL), 0);
    assert_true(claim_held(claim));
    return claim;
}

static void assert_busy(void)
{
    struct claim *claim = NULL;
    assert_true(claim_is_live("d", "store"));
    assert_int_equal(claim_take("d", "store", false, &claim, NULL), INSPAN_EBUSY);
}

static void assert_free_and_swept(void)
{
    assert_false(claim_is_live("d", "store"));
    claim_release(take(false));
    assert_int_equal(rmdir("d"), 0);
}

static void leave_claim_of(const struct owner *owner)
{
    char record[8 + OWNER_TEXT_BYTES] = "held ";
    owner_format(owner, record + strlen(record));
    mkdir("d", 0700);
    put_file(FIRST, record, 0600);
}

/* The owner that this process would be on another host. */
static struct owner elsewhere(void)
{
    struct owner owner;
    owner_self(&owner);
    snprintf(owner.host, sizeof owner.host, "far-away");
    return owner;
}

static void mock_command(const char *name, const char *answer)
{
    char script[512];
    snprintf(script, sizeof script, "#!/bin/sh\necho '%s'\n", answer);
    put_file(name, script, 0700);
}

static void one_owner_at_a_time(void **state)
{
    struct claim *first = take(false);
    struct claim *second = NULL;
    inspan_error error;
    assert_int_equal(claim_take("d", "store", false, &second, &error), INSPAN_EBUSY);
    struct owner self;
    owner_self(&self);
    assert_non_null(strstr(error.message, self.host));
    assert_non_null(strstr(error.message, self.pid));
    assert_false(claim_is_live("d", "broker"));
    claim_release(first);
    assert_free_and_swept();
}

static void a_missing_directory_has_no_owner(void **state)
{
    struct claim *claim = NULL;
    assert_false(claim_is_live("d", "store"));
    assert_int_equal(claim_take("d", "store", false, &claim, NULL), INSPAN_ESYSTEM);
}

static void a_frozen_owner_keeps_it_and_a_zombie_does_not(void **state)
{
    assert_int_equal(mkdir("d", 0700), 0);
    const pid_t child = fork();
    if (child == 0) {
        struct claim *claim;
        claim_take("d", "store", false, &claim, NULL);
        _exit(raise(SIGSTOP));
    }
    siginfo_t info;
    assert_int_equal(waitid(P_PID, (id_t)child, &info, WSTOPPED), 0);
    const bool live_while_frozen = claim_is_live("d", "store");
    kill(child, SIGKILL);
    assert_true(live_while_frozen);
    assert_int_equal(waitid(P_PID, (id_t)child, &info, WEXITED | WNOWAIT), 0);
    assert_free_and_swept();
    waitpid(child, NULL, 0);
}

static void a_reused_pid_or_a_reboot_frees_it(void **state)
{
    struct owner owner;
    owner_self(&owner);
    leave_claim_of(&owner);
    assert_busy();
    snprintf(owner.started, sizeof owner.started, "1");
    leave_claim_of(&owner);
    assert_free_and_swept();

    owner_self(&owner);
    owner.boot[0] = 'x';
    leave_claim_of(&owner);
    assert_free_and_swept();
}

static void a_pid_means_nothing_on_another_host_or_in_a_container(void **state)
{
    struct owner owners[2] = {elsewhere()};
    owner_self(&owners[1]);
    owners[1].pid_space[0] = 'x';
    for (size_t i = 0; i < COUNT_OF(owners); i++) {
        snprintf(owners[i].started, sizeof owners[i].started, "1");
        leave_claim_of(&owners[i]);
        assert_busy();
    }
}

static void an_unknown_record_stands_and_an_empty_one_does_not(void **state)
{
    assert_int_equal(mkdir("d", 0700), 0);
    put_file(FIRST, "from a later version\n", 0600);
    assert_busy();
    put_file(FIRST, "", 0600);
    assert_free_and_swept();
}

struct verdict {
    const char *answer;
    bool live;
};

static void check_verdicts(const char *command, const struct verdict *verdicts, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        mock_command(command, verdicts[i].answer);
        if (claim_is_live("d", "store") != verdicts[i].live)
            fail_msg("wrong verdict on: %s", verdicts[i].answer);
    }
}

static void leave_claim_of_slurm_job(void)
{
    setenv("SLURM_JOB_ID", "7", 1);
    setenv("SLURM_CLUSTER_NAME", "north", 1);
    const struct owner owner = elsewhere();
    leave_claim_of(&owner);
}

static void slurm_says_whether_the_job_is_over(void **state)
{
    static const struct verdict verdicts[] = {
        {"JobId=7 JobName=a JobState=RUNNING Restarts=0", true},
        {"JobId=7 JobName=a JobState=SUSPENDED Restarts=0", true},
        {"JobId=7 JobName=a JobState=COMPLETING Restarts=0", true},
        {"JobId=8 ArrayJobId=7 JobState=FAILED\nJobId=7 JobState=RUNNING Restarts=0", true},
        {"slurm_load_jobs error: Unable to contact slurm controller", true},
        {"", true},
        {"JobId=7 JobName=a JobState=TIMEOUT Restarts=0", false},
        {"JobId=7 JobName=a JobState=RUNNING Restarts=1", false},
        {"slurm_load_jobs error: Invalid job id specified", false},
    };
    leave_claim_of_slurm_job();
    setenv("SLURM_JOB_ID", "9", 1);
    assert_busy(); /* there is no scontrol */
    check_verdicts("scontrol", verdicts, COUNT_OF(verdicts));
    assert_free_and_swept();
}

static void another_slurm_cluster_proves_nothing(void **state)
{
    static const struct verdict from_a_login_node[] = {
        {"ClusterName    = northeast\nInvalid job id specified", true},
        {"ClusterName    = north\nInvalid job id specified", false},
    };
    leave_claim_of_slurm_job();
    unsetenv("SLURM_JOB_ID");
    unsetenv("SLURM_CLUSTER_NAME");
    check_verdicts("scontrol", from_a_login_node, COUNT_OF(from_a_login_node));
    setenv("SLURM_CLUSTER_NAME", "south", 1);
    assert_busy();
}

static void a_requeued_job_takes_over_from_its_earlier_run(void **state)
{
    leave_claim_of_slurm_job();
    assert_busy();
    setenv("SLURM_RESTART_COUNT", "1", 1);
    assert_free_and_swept();
}

static void the_shell_of_salloc_outlives_its_job(void **state)
{
    struct owner self;
    owner_self(&self);
    setenv("SLURM_SUBMIT_HOST", self.host, 1);
    leave_claim_of_slurm_job();
    unsetenv("SLURM_JOB_ID");
    mock_command("scontrol", "Invalid job id specified");
    assert_busy();
}

static void pbs_says_whether_the_job_is_over(void **state)
{
    static const struct verdict verdicts[] = {
        {"    job_state = R\n    run_count = 1", true},
        {"    job_state = E\n    run_count = 1", true},
        {"qstat: cannot connect to server", true},
        {"    job_state = R\n    run_count = 2", false},
        {"    job_state = C", false},
        {"qstat: 7.head Job has finished, use -x or -H", false},
        {"qstat: Unknown Job Id 7.head", false},
    };
    setenv("PBS_JOBID", "7.head", 1);
    mock_command("qstat", verdicts[0].answer);
    const struct owner owner = elsewhere();
    leave_claim_of(&owner);
    check_verdicts("qstat", verdicts, COUNT_OF(verdicts));
}

static void an_ousted_owner_cannot_harm_later_ones(void **state)
{
    struct claim *ousted = take(false);
    struct claim *forced = take(true);
    assert_false(claim_held(ousted));
    claim_release(forced);
    assert_false(claim_held(ousted));
    struct claim *later = take(false);
    claim_release(ousted);
    assert_true(claim_held(later));
    assert_busy();
    claim_release(later);
    assert_free_and_swept();
}

static void a_link_that_only_seems_to_fail_counts(void **state)
{
    lose_link_replies = true;
    struct claim *claim = take(false);
    lose_link_replies = false;
    claim_release(claim);
    assert_free_and_swept();
}

static struct claim *overtaker;

static void take_release_and_take(void)
{
    claim_release(take(false));
    overtaker = take(false);
}

/* The slow taker saw claim 1 dead and links 2, when 1 has come to be a live claim. */
static void a_slow_taker_does_not_oust_a_newer_owner(void **state)
{
    assert_int_equal(mkdir("d", 0700), 0);
    put_file(FIRST, "", 0600);
    before_link = take_release_and_take;
    struct claim *slow = NULL;
    assert_int_equal(claim_take("d", "store", false, &slow, NULL), INSPAN_EBUSY);
    assert_true(claim_held(overtaker));
    claim_release(overtaker);
    assert_free_and_swept();
}

struct contest {
    pthread_barrier_t barrier;
    atomic_int inside, wins, faults;
};

static void run_contest(void (*taker)(struct contest *contest), int *wins)
{
    struct contest *contest =
        mmap(NULL, sizeof *contest, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pthread_barrierattr_t shared;
    pthread_barrierattr_init(&shared);
    pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
    pthread_barrier_init(&contest->barrier, &shared, TAKERS);
    mkdir("d", 0700);
    pid_t children[TAKERS];
    for (int i = 0; i < TAKERS; i++) {
        children[i] = fork();
        if (children[i] == 0) {
            taker(contest);
            _exit(0);
        }
    }
    for (int i = 0; i < TAKERS; i++)
        assert_int_equal(exit_status_of(children[i]), 0);
    assert_int_equal(contest->faults, 0);
    *wins = contest->wins;
    munmap(contest, sizeof *contest);
}

static struct claim *compete(struct contest *contest)
{
    struct claim *claim = NULL;
    const int code = claim_take("d", "store", false, &claim, NULL);
    contest->faults += code != 0 && code != INSPAN_EBUSY;
    contest->wins += code == 0;
    return claim;
}

static void compete_once(struct contest *contest)
{
    pthread_barrier_wait(&contest->barrier);
    compete(contest);
    pthread_barrier_wait(&contest->barrier);
}

/* Each winner ends without releasing, so the next round is a contest to take over. */
static void exactly_one_of_many_wins(void **state)
{
    for (int round = 0; round < 50; round++) {
        int wins;
        run_contest(compete_once, &wins);
        assert_int_equal(wins, 1);
    }
    assert_free_and_swept();
}

static void hold_briefly(struct contest *contest, bool release)
{
    struct claim *claim = compete(contest);
    if (!claim)
        return;
    contest->faults += ++contest->inside != 1;
    sched_yield();
    contest->faults += !claim_held(claim);
    contest->inside--;
    if (release)
        claim_release(claim);
}

static void churn(struct contest *contest)
{
    for (int i = 0; contest->wins < 1000 && contest->faults == 0; i++) {
        if (i % 8 != 0) {
            hold_briefly(contest, true);
        } else if (fork() == 0) {
            hold_briefly(contest, false);
            _exit(0);
        } else {
            wait(NULL);
        }
    }
}

static void owners_never_overlap_as_they_come_go_and_die(void **state)
{
    int wins;
    run_contest(churn, &wins);
    assert_free_and_swept();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SANDBOXED(one_owner_at_a_time),
        SANDBOXED(a_missing_directory_has_no_owner),
        SANDBOXED(a_frozen_owner_keeps_it_and_a_zombie_does_not),
        SANDBOXED(a_reused_pid_or_a_reboot_frees_it),
        SANDBOXED(a_pid_means_nothing_on_another_host_or_in_a_container),
        SANDBOXED(an_unknown_record_stands_and_an_empty_one_does_not),
        SANDBOXED(slurm_says_whether_the_job_is_over),
        SANDBOXED(another_slurm_cluster_proves_nothing),
        SANDBOXED(a_requeued_job_takes_over_from_its_earlier_run),
        SANDBOXED(the_shell_of_salloc_outlives_its_job),
        SANDBOXED(pbs_says_whether_the_job_is_over),
        SANDBOXED(an_ousted_owner_cannot_harm_later_ones),
        SANDBOXED(a_link_that_only_seems_to_fail_counts),
        SANDBOXED(a_slow_taker_does_not_oust_a_newer_owner),
        SANDBOXED(exactly_one_of_many_wins),
        SANDBOXED(owners_never_overlap_as_they_come_go_and_die),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
