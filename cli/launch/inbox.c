#include "cli/launch/inbox.h"

#include "common/util.h"

#include <sys/wait.h>

#define LOOK_INTERVAL_MS 1000

static void reap(struct inbox *inbox)
{
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;)
        if (pid == inbox->awaited) {
            inbox->awaited = 0;
            inbox->status = status;
        }
}

static void add_wish(struct inbox *inbox, enum wish wish)
{
    inbox->wish = MAX(inbox->wish, wish);
}

static void on_signal(uv_signal_t *handle, int number)
{
    if (number == SIGCHLD)
        reap(handle->data);
    else
        add_wish(handle->data, number == SIGNAL_DRAIN ? WISH_DRAIN : WISH_DOWN);
}

int inbox_init(struct inbox *inbox, const char *directory, inspan_error *error)
{
    static const int numbers[COUNT_OF(inbox->signals)] = {SIGCHLD, SIGTERM, SIGINT, SIGHUP,
                                                          SIGNAL_DRAIN};
    *inbox = (struct inbox){.directory = directory, .next_look_ms = now_ms() + LOOK_INTERVAL_MS};
    inbox->anchor = process_find_anchor();
    const int failure = events_init(&inbox->events, error);
    if (failure)
        return failure;
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        uv_signal_init(&inbox->events.loop, &inbox->signals[i]);
        inbox->signals[i].data = inbox;
        uv_signal_start(&inbox->signals[i], on_signal, numbers[i]);
    }
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    return 0;
}

void inbox_fini(struct inbox *inbox)
{
    for (size_t i = 0; i < COUNT_OF(inbox->signals); i++)
        uv_close((uv_handle_t *)&inbox->signals[i], NULL);
    events_fini(&inbox->events);
}

void inbox_wait(struct inbox *inbox, uint64_t deadline_ms)
{
    events_wait(&inbox->events, MIN(deadline_ms, inbox->next_look_ms));
    if (now_ms() < inbox->next_look_ms)
        return;
    inbox->next_look_ms = now_ms() + LOOK_INTERVAL_MS;
    if (inbox->directory)
        add_wish(inbox, record_read_wish(inbox->directory));
    if (inbox->anchor.pid && !process_is_running(inbox->anchor))
        add_wish(inbox, WISH_DOWN);
}
