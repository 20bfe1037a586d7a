#include "tests/programs/checked/rules.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <time.h>
#include <unistd.h>

#include "tests/programs/checked/require.h"

#define MAX_STEPS 8

typedef void action_fn(const struct call *call, const char *argument);

struct rule {
    struct rule *next;
    uint64_t first, last, every, attempts;
    bool elsewhere; /* it is for another host */
    bool fails;
    unsigned step_count;
    struct step {
        action_fn *action;
        const char *argument;
    } steps[MAX_STEPS];
};

static uint64_t number(const char *text)
{
    return strtoull(text, NULL, 10);
}

static const char *host_name(void)
{
    static struct utsname names;
    uname(&names);
    return names.nodename;
}

static uint64_t now_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static void do_log(const struct call *call, const char *path)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    require(fd >= 0, "cannot open %s", path);
    dprintf(fd, "%" PRIu64 " %u %d %s\n", call->index, call->attempt, getpid(), host_name());
    close(fd);
}

static void do_await(const struct call *call, const char *path)
{
    while (access(path, F_OK) != 0)
        usleep(2000);
}

static void do_sleep(const struct call *call, const char *length_us)
{
    usleep(number(length_us));
}

static void do_spin(const struct call *call, const char *length_us)
{
    for (uint64_t end_us = now_us() + number(length_us); now_us() < end_us;)
        ;
}

static void do_print(const struct call *call, const char *text)
{
    printf("%s %" PRIu64 "\n", text, call->index);
}

static void do_eprint(const struct call *call, const char *text)
{
    fprintf(stderr, "%s %" PRIu64 "\n", text, call->index);
}

static void do_flood(const struct call *call, const char *argument)
{
    for (;;)
        printf("%1000s\n", "flood");
}

static void do_oversize(const struct call *call, const char *argument)
{
    require(!inspan_reserve(call->buffer, INSPAN_MAX_BYTES + 1), "got room past the limit");
}

static void do_segfault(const struct call *call, const char *argument)
{
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
#ifdef __SANITIZE_ADDRESS__
    signal(SIGSEGV, SIG_DFL); /* or the sanitizer would report it */
#endif
    raise(SIGSEGV);
}

static void do_exit(const struct call *call, const char *status)
{
    exit((int)number(status));
}

static void do_hang(const struct call *call, const char *argument)
{
    for (;;)
        pause();
}

static void do_kill_parent(const struct call *call, const char *argument)
{
    /* An orphan's parent is a stranger. */
    char path[64], name[16] = "";
    pid_t parent = getppid();
    snprintf(path, sizeof path, "/proc/%d/comm", parent);
    FILE *file = fopen(path, "re");
    if (file && fgets(name, sizeof name, file) && strcmp(name, "inspand\n") == 0)
        kill(parent, SIGKILL);
    do_hang(call, argument);
}

static action_fn *find_action(const char *name)
{
    static const struct {
        const char *name;
        action_fn *action;
    } actions[] = {
        {"log", do_log},     {"await", do_await},       {"sleep", do_sleep},
        {"spin", do_spin},   {"print", do_print},       {"eprint", do_eprint},
        {"flood", do_flood}, {"oversize", do_oversize}, {"segfault", do_segfault},
        {"exit", do_exit},   {"hang", do_hang},         {"kill-parent", do_kill_parent},
    };
    for (size_t i = 0; i < sizeof actions / sizeof *actions; i++)
        if (strcmp(name, actions[i].name) == 0)
            return actions[i].action;
    errx(99, "unknown word '%s' in a rule", name);
}

static enum stage find_stage(const char *name)
{
    static const char *const names[] = {"build", "process", "failed", "setup", "work", "teardown"};
    for (enum stage stage = 0; stage < STAGE_COUNT; stage++)
        if (strcmp(name, names[stage]) == 0)
            return stage;
    errx(99, "unknown callback '%s' in a rule", name);
}

static void parse_range(struct rule *rule, const char *text)
{
    char *end;
    rule->first = strtoull(text, &end, 10);
    if (*end != '-')
        rule->last = rule->first;
    else if (end[1])
        rule->last = number(end + 1);
}

static void parse_word(struct rule *rule, char *word)
{
    const char *name = strsep(&word, "=");
    const char *value = word ? word : "";
    if (strcmp(name, "index") == 0) {
        parse_range(rule, value);
    } else if (strcmp(name, "every") == 0) {
        rule->every = number(value);
    } else if (strcmp(name, "attempts") == 0) {
        rule->attempts = number(value);
    } else if (strcmp(name, "host") == 0) {
        rule->elsewhere = strcmp(value, host_name()) != 0;
    } else if (strcmp(name, "error") == 0) {
        rule->fails = true;
    } else {
        require(rule->step_count < MAX_STEPS, "too many actions in a rule");
        rule->steps[rule->step_count++] = (struct step){find_action(name), value};
    }
}

void rules_add(struct rules *rules, char *text)
{
    struct rule **link = &rules->first[find_stage(strsep(&text, ","))];
    while (*link)
        link = &(*link)->next;
    *link = malloc(sizeof **link);
    require(*link, "out of memory");
    **link = (struct rule){.last = UINT64_MAX, .attempts = UINT64_MAX};
    while (text)
        parse_word(*link, strsep(&text, ","));
}

static bool matches(const struct rule *rule, const struct call *call)
{
    return call->index >= rule->first && call->index <= rule->last && !rule->elsewhere &&
           call->attempt < rule->attempts && (!rule->every || call->index % rule->every == 0);
}

bool rules_apply(const struct rules *rules, const struct call *call)
{
    for (const struct rule *rule = rules->first[call->stage]; rule; rule = rule->next) {
        if (!matches(rule, call))
            continue;
        for (unsigned i = 0; i < rule->step_count; i++)
            rule->steps[i].action(call, rule->steps[i].argument);
        if (rule->fails)
            return false;
    }
    return true;
}
