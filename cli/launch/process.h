/* Processes of this host, known by more than a pid that may have been used again. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Zeroed, it is none. */
struct process {
    pid_t pid;
    long long started; /* in ticks since boot */
};

/* None, unless `pid` is running and, if `name` is given, that program. */
struct process process_find(pid_t pid, const char *name);

/* The oldest running child of `parent` that is that program and not `except`; or none. */
struct process process_first_child(pid_t parent, const char *name, pid_t except);

/* The ancestor of this process that ends when its batch job or step does, or none. */
struct process process_find_anchor(void);

/* A zombie is not. */
bool process_is_running(struct process process);

/* Also wakes it, if it is stopped. Does nothing if it is not running. */
void process_signal(struct process process, int signal);

/* Returns whether it ended in time. */
bool process_await(struct process process, uint64_t timeout_ms);

/* Kills a session's leader and the rest of its session, if the leader is still running. */
void process_kill_session(struct process leader);

/* Kills and reaps the children of this process and, since it is a subreaper, all theirs. */
void process_kill_descendants(void);
