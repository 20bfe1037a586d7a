#include "transport/loans.h"

#include <stdlib.h>

/* A loan's number is its place in `lent`. Free places have no blob, and chain through `size`. */
struct loans {
    struct hub *hub;
    struct chore *on_owing; /* NULL once the link has ended */
    size_t references;      /* the link's, and one for each borrowed slice */
    Wire__Memory peer;

    struct slice *lent;
    size_t lent_places, lent_count, next_free;
    struct chore on_sweep;

    uint64_t *owed; /* always has room for every borrowed slice */
    size_t owed_count, owed_places;
};

static void loans_release(struct loans *loans)
{
    if (--loans->references > 0)
        return;
    free(loans->lent);
    free(loans->owed);
    free(loans);
}

static void on_sweep(struct chore *chore)
{
    struct loans *loans = CONTAINER_OF(chore, struct loans, on_sweep);
    if (loans->lent_count && !loans->hub->closing && !memory_is_gone(&loans->peer)) {
        hub_defer_to_sweep(loans->hub, chore);
        return;
    }
    for (size_t place = 0; place < loans->lent_places; place++)
        slice_release(&loans->lent[place]);
    loans_release(loans);
}

struct loans *loans_create(struct hub *hub, struct chore *on_owing)
{
    struct loans *loans = malloc(sizeof *loans);
    if (loans)
        *loans = (struct loans){hub, on_owing, .references = 1, .on_sweep.run = on_sweep};
    return loans;
}

void loans_close(struct loans *loans)
{
    if (!loans)
        return;
    loans->on_owing = NULL;
    on_sweep(&loans->on_sweep);
}

bool loans_accept_offer(struct loans *loans, const Wire__Memory *offer)
{
    if (!memory_is_gone(offer))
        loans->peer = (Wire__Memory){.pid = offer->pid, .fd = offer->fd, .inode = offer->inode};
    return memory_reachable(offer);
}

bool loans_can_watch_peer(const struct loans *loans)
{
    return loans->peer.pid != 0;
}

bool loans_lend(struct loans *loans, const struct slice *slice, uint64_t *loan)
{
    if (loans->next_free == loans->lent_places) {
        const size_t places = 2 * loans->lent_places + 8;
        struct slice *lent = reallocarray(loans->lent, places, sizeof *lent);
        if (!lent)
            return false;
        for (size_t place = loans->lent_places; place < places; place++)
            lent[place] = (struct slice){.size = place + 1};
        loans->lent = lent;
        loans->lent_places = places;
    }
    *loan = loans->next_free;
    loans->next_free = loans->lent[*loan].size;
    loans->lent[*loan] = slice_ref(slice);
    loans->lent_count++;
    return true;
}

bool loans_take_back(struct loans *loans, uint64_t loan)
{
    if (loan >= loans->lent_places || !loans->lent[loan].blob)
        return false;
    slice_release(&loans->lent[loan]);
    loans->lent[loan].size = loans->next_free;
    loans->next_free = loan;
    loans->lent_count--;
    return true;
}

static void on_borrowed_released(void *user, uint64_t loan)
{
    struct loans *loans = user;
    if (loans->on_owing) {
        loans->owed[loans->owed_count++] = loan;
        hub_defer_lazily(loans->hub, loans->on_owing);
    }
    loans_release(loans);
}

struct slice loans_borrow(struct loans *loans, const Wire__Attachment *attachment)
{
    if (!loans->peer.pid || attachment->memory->pid != loans->peer.pid)
        return (struct slice){0};
    const size_t needed = loans->owed_count + loans->references;
    if (needed > loans->owed_places) {
        uint64_t *owed = reallocarray(loans->owed, 2 * needed, sizeof *owed);
        if (!owed)
            return (struct slice){0};
        loans->owed = owed;
        loans->owed_places = 2 * needed;
    }
    const struct slice slice =
        mappings_map(loans->hub->mappings, attachment->memory, attachment->size,
                     on_borrowed_released, loans, attachment->loan);
    loans->references += slice.blob != NULL;
    hub_sweep_later(loans->hub);
    return slice;
}

bool loans_peer_has_gone(const struct loans *loans, const Wire__Attachment *attachment)
{
    return loans->peer.pid && attachment->memory->pid == loans->peer.pid &&
           memory_is_gone(attachment->memory);
}

void loans_repay(struct loans *loans, Wire__Frame *frame)
{
    frame->released = loans->owed;
    frame->n_released = loans->owed_count;
    loans->owed_count = 0;
    list_remove(&loans->on_owing->node);
}
