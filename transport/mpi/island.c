/* Starting and ending MPI. A failure during start-up ends the whole job, as MPI's default is. */
#include "transport/mpi/state.h"

#include "common/alloc.h"
#include "common/error.h"
#include "common/log.h"
#include "common/util.h"

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#define FINALIZE_SECONDS 3

/* What two ranks tell each other at start-up. */
struct card {
    int node;
    struct bell_card bell;
};

/* MPI's own waiting spins, which starves the ranks that it waits for when cores are few. */
static void await(MPI_Request *request)
{
    int ended = 0;
    for (useconds_t nap = 0;; nap = MIN(nap + 10, 1000)) {
        MPI_Test(request, &ended, MPI_STATUS_IGNORE);
        if (ended)
            return;
        usleep(nap);
    }
}

static void configure_open_mpi(void)
{
    /* Yielding in an empty probe hands the core to an executor for a whole time slice. */
    setenv("OMPI_MCA_mpi_yield_when_idle", "0", 1);
    if (getenv("PMIX_RANK") || getenv("PMI_RANK") || getenv("OMPI_COMM_WORLD_RANK"))
        return;
    /* Slurm's oldest interface shows no sign of itself, so this may yet work. If it does not, Open
     * MPI 4 advises building everything anew. */
    if (getenv("SLURM_STEP_ID")) {
        log_warning("this step has no PMIx; if MPI does not start, give srun --mpi=pmix");
        return;
    }
    /* A rank that no launcher started has no peers, and so needs no network. */
    setenv("OMPI_MCA_pml", "ob1", 1);
    setenv("OMPI_MCA_btl", "self", 1);
    setenv("OMPI_MCA_ess_singleton_isolated", "1", 1);
}

static void find_node(struct island *island)
{
    MPI_Comm_split_type(island->world, MPI_COMM_TYPE_SHARED, island->rank, MPI_INFO_NULL,
                        &island->node);
    MPI_Comm_rank(island->node, &island->node_rank);
    MPI_Comm_size(island->node, &island->node_size);
    island->node_id = island->rank;
    MPI_Request request;
    MPI_Ibcast(&island->node_id, 1, MPI_INT, 0, island->node, &request);
    await(&request);
}

/* This also makes the connections, which between sleeping ranks would take long. Rank 0 goes
 * first, so that the two ends do not both connect. */
static void swap_cards(struct island *island)
{
    enum {
        TAG = 32767
    };
    const struct card own = {island->node_id, island->bell.card};
    for (int rank = 0; rank < island->peer_count; rank++) {
        if (!island_has_peer(island, rank))
            continue;
        struct card card;
        MPI_Request receive, send;
        MPI_Irecv(&card, sizeof card, MPI_BYTE, rank, TAG, island->world, &receive);
        if (rank == 0)
            await(&receive);
        MPI_Isend(&own, sizeof own, MPI_BYTE, rank, TAG, island->world, &send);
        await(&send);
        await(&receive);
        island->peers[rank] = (struct peer){
            .communicator = island->world,
            .rank = rank,
            .node = card.node,
            .bell = bell_find(&island->bell, &card.bell, card.node == island->node_id),
            .island = island,
        };
    }
}

/* An MPI that cannot talk to its launcher takes each rank for a job of its own, without a word. */
static int check_not_split(int size, inspan_error *error)
{
    static const char *const names[] = {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"};
    const char *launched = NULL;
    for (size_t i = 0; i < COUNT_OF(names) && !launched; i++)
        launched = getenv(names[i]);
    const long ranks = launched ? strtol(launched, NULL, 10) : 1;
    if (size > 1 || ranks <= 1)
        return 0;
    return error_set(error, INSPAN_EINVAL,
                     "%ld ranks came up as separate one-rank jobs; give srun --mpi=pmix (for MPICH "
                     "--mpi=pmi2), or use the mpirun of the MPI that inspan was built with",
                     ranks);
}

int island_start(struct island **started, inspan_error *error)
{
    configure_open_mpi();
    int threading;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &threading);
    struct island *island = must_alloc(1, sizeof *island);
    island->world = MPI_COMM_WORLD;
    island->timer_fd = -1;
    list_init(&island->busy);
    MPI_Comm_rank(island->world, &island->rank);
    MPI_Comm_size(island->world, &island->size);
    island->peer_count = island->rank == 0 ? island->size : 1;
    island->peers = must_alloc((size_t)island->peer_count, sizeof *island->peers);
    *started = island;
    find_node(island);
    int code = check_not_split(island->size, error);
    if (code == 0)
        code = bell_init(&island->bell, island->node_size < island->size, error);
    if (code != 0)
        return code;
    swap_cards(island);
    MPI_Comm_set_errhandler(island->world, MPI_ERRORS_RETURN);
    return 0;
}

int island_rank(const struct island *island)
{
    return island->rank;
}

int island_size(const struct island *island)
{
    return island->size;
}

int island_node(const struct island *island, int rank)
{
    return rank == island->rank ? island->node_id : island->peers[rank].node;
}

int island_node_size(const struct island *island)
{
    return island->node_size;
}

int island_node_rank(const struct island *island)
{
    return island->node_rank;
}

void island_node_gather(struct island *island, const struct slice *own, struct slice *all)
{
    const int own_size = (int)own->size;
    int *sizes = must_alloc(2 * (size_t)island->node_size, sizeof *sizes);
    int *starts = sizes + island->node_size;
    MPI_Request request;
    MPI_Iallgather(&own_size, 1, MPI_INT, sizes, 1, MPI_INT, island->node, &request);
    await(&request);
    int total = 0;
    for (int i = 0; i < island->node_size; total += sizes[i++])
        starts[i] = total;
    struct slice joined = slice_alloc((size_t)total);
    MPI_Iallgatherv(own->data, own_size, MPI_BYTE, must(joined.data), sizes, starts, MPI_BYTE,
                    island->node, &request);
    await(&request);
    for (int i = 0; i < island->node_size; i++)
        all[i] = slice_part(&joined, (size_t)starts[i], (size_t)sizes[i]);
    slice_release(&joined);
    free(sizes);
}

static volatile sig_atomic_t status_if_stuck;

static void on_stuck(int signal)
{
    _exit(status_if_stuck);
}

void island_finish(struct island *island, int status)
{
    status_if_stuck = status;
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_stuck}, NULL);
    alarm(FINALIZE_SECONDS);
    MPI_Comm_free(&island->node);
    MPI_Finalize();
    alarm(0);
    for (int rank = 0; rank < island->peer_count; rank++)
        peer_fini(&island->peers[rank]);
    bell_fini(&island->bell);
    if (island->timer_fd >= 0)
        close(island->timer_fd);
    free(island->peers);
    free(island);
}

void island_abort(int status)
{
    MPI_Abort(MPI_COMM_WORLD, status);
    _exit(status);
}
