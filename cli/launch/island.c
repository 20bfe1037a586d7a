#include "cli/launch/island.h"

#include "cli/launch/logfile.h"
#include "cli/units.h"
#include "common/error.h"

#include <string.h>

#define LOOK_INTERVAL_MS 500

#define JOINED "the island has joined"
#define LEAVES "the island leaves"
#define NO_BROKER "the island has no broker"
#define NO_WORKERS "the island has lost its workers"

enum news {
    NEWS_NONE,
    NEWS_JOINED,
    NEWS_LEAVES,
    NEWS_FAILED, /* and `error` has the relay's words */
};

static enum news read_news(struct watch *watch, inspan_error *error)
{
    for (char line[1024]; logfile_read_line(&watch->position, line, sizeof line);) {
        if (strstr(line, JOINED))
            return NEWS_JOINED;
        if (strstr(line, LEAVES))
            return NEWS_LEAVES;
        if (strstr(line, NO_WORKERS)) {
            error_set(error, INSPAN_ENOCLUSTER, NO_WORKERS);
            return NEWS_FAILED;
        }
        if (strstr(line, NO_BROKER)) {
            error_set(error, INSPAN_ENOCLUSTER, "%s", strstr(line, NO_BROKER));
            watch->hopeless = true;
            return NEWS_FAILED;
        }
    }
    return NEWS_NONE;
}

int island_await_joined(struct watch *watch, inspan_error *error)
{
    for (const uint64_t since_ms = now_ms();;) {
        const enum news news = read_news(watch, error);
        if (news == NEWS_FAILED)
            return error->code;
        if (news != NEWS_NONE) {
            watch->has_left = news == NEWS_LEAVES;
            return 0;
        }
        if (watch_nap(watch, since_ms, error))
            return error->code;
    }
}

/* mpirun may live on after rank 0. That is its first child, if the first host is this one. */
static struct process find_relay(const struct watch *watch)
{
    return watch->first_is_here ? process_first_child(watch->inbox->awaited, "inspand", 0)
                                : (struct process){0};
}

/* What an island cannot do without. Its workers are in sight only if all ranks are on this host. */
struct crew {
    struct process relay, worker;
};

/* Says what it has lost, or gives NULL. */
static const char *find_loss(const struct watch *watch, struct crew *crew)
{
    if (crew->relay.pid && !process_is_running(crew->relay))
        return "the relay has died";
    if (!crew->worker.pid || process_is_running(crew->worker))
        return NULL;
    const struct process next =
        process_first_child(watch->inbox->awaited, "inspand", crew->relay.pid);
    if (!next.pid)
        return "every worker is lost";
    crew->worker = next;
    return NULL;
}

int island_follow(struct watch *watch, inspan_error *error)
{
    struct inbox *inbox = watch->inbox;
    const struct process relay = find_relay(watch);
    struct crew crew = {relay};
    if (plan_launcher(watch->plan, &watch->plan->shape) == LAUNCHER_MPIRUN_HERE)
        crew.worker = process_first_child(inbox->awaited, "inspand", relay.pid);
    /* A relay's last words take a moment to come through the launcher. */
    for (int looks_since_death = 0; !watch->has_left && inbox->wish != WISH_DOWN;) {
        const enum news news = read_news(watch, error);
        if (news == NEWS_FAILED)
            return error->code;
        watch->has_left = news == NEWS_LEAVES;
        if (news != NEWS_NONE)
            continue;
        if (!inbox->awaited)
            return watch_launcher_ended(watch, error);
        const char *loss = find_loss(watch, &crew);
        if (loss && ++looks_since_death > 1)
            return error_set(error, INSPAN_ENOCLUSTER, "%s", loss);
        inbox_wait(inbox, now_ms() + LOOK_INTERVAL_MS);
    }
    if (!watch->has_left && inbox->awaited)
        process_signal(relay.pid ? relay : process_find(inbox->awaited, NULL), SIGTERM);
    return 0;
}
