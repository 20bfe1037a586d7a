#include "libclient/deputy.h"

#include "common/clock.h"
#include "common/error.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/timerfd.h>
#include <unistd.h>

#define SOON_NS MS_NS
#define ROUND_NS (50 * MS_NS)

static void set_alarm(const struct deputy *deputy, long first_ns)
{
    const struct itimerspec when = {.it_value.tv_nsec = first_ns, .it_interval.tv_nsec = ROUND_NS};
    timerfd_settime(deputy->timer_fd, 0, &when, NULL);
}

/* It watches the loop only once the owner has stayed away for a whole turn. */
static void *serve(void *user)
{
    struct deputy *deputy = user;
    struct pollfd watched[] = {{deputy->timer_fd, POLLIN}, {uv_backend_fd(deputy->loop), POLLIN}};
    unsigned visits = 0;
    bool away = false;
    for (bool stopping = false; !stopping;) {
        uint64_t expirations;
        if (poll(watched, away ? 2 : 1, -1) > 0 && watched[0].revents &&
            read(deputy->timer_fd, &expirations, sizeof expirations) > 0)
            atomic_store(&deputy->called, true);
        if (pthread_mutex_trylock(&deputy->lock) != 0) {
            away = false;
            continue;
        }
        away = visits == deputy->visits;
        visits = deputy->visits;
        stopping = deputy->stopping;
        deputy->on_duty(deputy->user);
        uv_run(deputy->loop, UV_RUN_NOWAIT);
        pthread_mutex_unlock(&deputy->lock);
    }
    return NULL;
}

int deputy_spawn(pthread_t *thread, void *(*run)(void *), void *user, inspan_error *error)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    const int failure = pthread_create(thread, NULL, run, user);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    errno = failure;
    return failure ? error_system(error, "cannot start a thread") : 0;
}

int deputy_start(struct deputy *deputy, inspan_error *error)
{
    deputy->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);
    if (deputy->timer_fd < 0)
        return error_system(error, "cannot make a timer");
    set_alarm(deputy, ROUND_NS);
    const int code = deputy_spawn(&deputy->thread, serve, deputy, error);
    deputy->running = code == 0;
    if (!deputy->running)
        close(deputy->timer_fd);
    return code;
}

void deputy_stop(struct deputy *deputy)
{
    if (!deputy->running)
        return;
    deputy_arrive(deputy);
    deputy->stopping = true;
    deputy_leave(deputy);
    set_alarm(deputy, 1);
    pthread_join(deputy->thread, NULL);
    close(deputy->timer_fd);
    deputy->running = false;
}

void deputy_arrive(struct deputy *deputy)
{
    pthread_mutex_lock(&deputy->lock);
    deputy->visits++;
}

void deputy_leave(struct deputy *deputy)
{
    pthread_mutex_unlock(&deputy->lock);
}

void deputy_come_soon(struct deputy *deputy)
{
    atomic_store(&deputy->called, false);
    set_alarm(deputy, SOON_NS);
}
