#include "tests/simulation/timeline.h"

#include "common/alloc.h"

#include <stdlib.h>

/* SplitMix64. */
uint64_t scramble(uint64_t number)
{
    number += UINT64_C(0x9e3779b97f4a7c15);
    number = (number ^ number >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    number = (number ^ number >> 27) * UINT64_C(0x94d049bb133111eb);
    return number ^ number >> 31;
}

uint64_t random_below(struct timeline *timeline, uint64_t bound)
{
    timeline->random = scramble(timeline->random);
    return bound ? timeline->random % bound : 0;
}

static bool is_earlier(const struct timer *a, const struct timer *b)
{
    return a->due_ns != b->due_ns ? a->due_ns < b->due_ns : a->order < b->order;
}

static void put(struct timeline *timeline, struct timer *timer, size_t place)
{
    timeline->heap[place] = timer;
    timer->place = place;
}

static void sift(struct timeline *timeline, struct timer *timer, size_t place)
{
    struct timer **heap = timeline->heap;
    for (; place > 1 && is_earlier(timer, heap[place / 2]); place /= 2)
        put(timeline, heap[place / 2], place);
    for (size_t child; (child = 2 * place) <= timeline->count; place = child) {
        child += child < timeline->count && is_earlier(heap[child + 1], heap[child]);
        if (!is_earlier(heap[child], timer))
            break;
        put(timeline, heap[child], place);
    }
    put(timeline, timer, place);
}

static void timer_stop(struct timeline *timeline, struct timer *timer)
{
    if (!timer->place)
        return;
    struct timer *last = timeline->heap[timeline->count--];
    if (last != timer)
        sift(timeline, last, timer->place);
    timer->place = 0;
}

void timer_set(struct timeline *timeline, struct timer *timer, uint64_t due_ns)
{
    if (due_ns == NEVER) {
        timer_stop(timeline, timer);
        return;
    }
    if (timeline->count + 1 >= timeline->capacity) {
        timeline->capacity = 2 * timeline->capacity + 64;
        timeline->heap = must(reallocarray(timeline->heap, timeline->capacity, sizeof(void *)));
    }
    timer->due_ns = MAX(due_ns, timeline->now_ns);
    timer->order = timeline->orders++;
    sift(timeline, timer, timer->place ? timer->place : ++timeline->count);
}

bool timeline_step(struct timeline *timeline, uint64_t until_ns)
{
    if (timeline->count == 0 || timeline->heap[1]->due_ns > until_ns)
        return false;
    struct timer *timer = timeline->heap[1];
    timer_stop(timeline, timer);
    timeline->now_ns = timer->due_ns;
    timer->fire(timer);
    return true;
}

void timeline_fini(struct timeline *timeline)
{
    free(timeline->heap);
}

static void letter_destroy(struct letter *letter)
{
    batch_release(&letter->action.batch);
    free(letter->action.message);
    free(letter);
}

static void arm(struct link *link)
{
    const struct letter *front = LIST_FRONT(&link->letters, struct letter, node);
    timer_set(link->timeline, &link->timer,
              front ? MAX(front->due_ns, link->stalled_until_ns) : NEVER);
}

static void on_arrival(struct timer *timer)
{
    struct link *link = CONTAINER_OF(timer, struct link, timer);
    struct letter *letter = LIST_FRONT(&link->letters, struct letter, node);
    list_remove(&letter->node);
    arm(link);
    link->deliver(link->user, letter);
    letter_destroy(letter);
}

void link_init(struct link *link, struct timeline *timeline,
               void (*deliver)(void *user, struct letter *letter), void *user)
{
    *link = (struct link){timeline, {on_arrival}, .deliver = deliver, .user = user};
    list_init(&link->letters);
}

void link_post(struct link *link, const struct letter *letter)
{
    struct timeline *timeline = link->timeline;
    struct letter *copy = must(malloc(sizeof *copy));
    *copy = *letter;
    copy->sent_ns = timeline->now_ns;
    copy->due_ns = copy->sent_ns + timeline->delay_ns + random_below(timeline, timeline->jitter_ns);
    list_add(&link->letters, &copy->node);
    if (!link->timer.place)
        arm(link);
}

void link_stall(struct link *link, uint64_t until_ns)
{
    link->stalled_until_ns = until_ns;
    arm(link);
}

void link_cut(struct link *link)
{
    LIST_EACH (struct letter, letter, &link->letters, node)
        letter_destroy(letter);
    list_init(&link->letters);
    link_stall(link, 0);
}
