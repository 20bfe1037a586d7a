/* mpi_loop SIZE BATCH SECONDS DEPTH...
 * The baseline: a hand-written manager/worker loop, run once for each depth. A message holds BATCH
 * packages, and each worker has DEPTH messages on their way, so that neither side waits. A result
 * is also the request for more. Workers answer from the buffer that they received into. */
#include "bench.h"

#include <mpi.h>

enum {
    TAG_WORK,
    TAG_STOP,
};

/* Up to this size the quickest way is a blocking send, to a persistent receive that was started
 * ahead. Past it, a send in the background and a blocking receive. */
#define INLINE_BYTES 256

struct shape {
    size_t size, batch, depth;
};

static size_t advance(size_t *slot, size_t slots)
{
    const size_t was = *slot;
    *slot = was + 1 == slots ? 0 : was + 1;
    return was;
}

/* A ring of receives that were started ahead; it has no slots if messages are large. */
struct inbox {
    int source;
    size_t bytes, slots, next;
    char *buffers;
    MPI_Request *requests, *used;
};

static struct inbox inbox_create(int source, size_t bytes, size_t slots)
{
    struct inbox inbox = {source, bytes, bytes > INLINE_BYTES ? 0 : slots};
    inbox.buffers = allocate(inbox.slots + 1, bytes);
    inbox.requests = allocate(inbox.slots + 1, sizeof(MPI_Request));
    for (size_t i = 0; i < inbox.slots; i++) {
        MPI_Recv_init(inbox.buffers + i * bytes, (int)bytes, MPI_BYTE, source, MPI_ANY_TAG,
                      MPI_COMM_WORLD, &inbox.requests[i]);
        MPI_Start(&inbox.requests[i]);
    }
    return inbox;
}

static void inbox_destroy(struct inbox *inbox)
{
    for (MPI_Request *request = inbox->requests; request < inbox->requests + inbox->slots;
         request++) {
        if (request != inbox->used)
            MPI_Cancel(request);
        MPI_Wait(request, MPI_STATUS_IGNORE);
        MPI_Request_free(request);
    }
    free(inbox->buffers);
    free(inbox->requests);
}

/* Returns the next message, valid until the next call. A large one is put into `room`. */
static const char *receive(struct inbox *inbox, char *room, MPI_Status *status)
{
    if (!inbox->slots) {
        MPI_Recv(room, (int)inbox->bytes, MPI_BYTE, inbox->source, MPI_ANY_TAG, MPI_COMM_WORLD,
                 status);
        return room;
    }
    if (inbox->used)
        MPI_Start(inbox->used);
    const size_t slot = advance(&inbox->next, inbox->slots);
    inbox->used = &inbox->requests[slot];
    MPI_Wait(inbox->used, status);
    return inbox->buffers + slot * inbox->bytes;
}

/* The messages on their way to one peer. They are answered in the order of sending. */
struct pipeline {
    int peer;
    size_t bytes, depth, next, oldest;
    char *buffers;
    MPI_Request *requests;
    uint64_t *firsts; /* the index that each message starts with */
};

static struct pipeline pipeline_create(int peer, struct shape shape)
{
    struct pipeline pipeline = {peer, shape.size * shape.batch, shape.depth};
    pipeline.buffers = allocate(shape.depth, pipeline.bytes);
    pipeline.firsts = allocate(shape.depth, sizeof(uint64_t));
    pipeline.requests = allocate(shape.depth, sizeof(MPI_Request));
    for (size_t i = 0; i < shape.depth; i++)
        pipeline.requests[i] = MPI_REQUEST_NULL;
    return pipeline;
}

static void pipeline_destroy(struct pipeline *pipeline)
{
    MPI_Waitall((int)pipeline->depth, pipeline->requests, MPI_STATUSES_IGNORE);
    free(pipeline->buffers);
    free(pipeline->firsts);
    free(pipeline->requests);
}

static char *next_buffer(struct pipeline *pipeline)
{
    if (pipeline->bytes > INLINE_BYTES)
        MPI_Wait(&pipeline->requests[pipeline->next], MPI_STATUS_IGNORE);
    return pipeline->buffers + pipeline->next * pipeline->bytes;
}

static void send_buffer(struct pipeline *pipeline, const char *buffer)
{
    const int bytes = (int)pipeline->bytes;
    MPI_Request *request = &pipeline->requests[advance(&pipeline->next, pipeline->depth)];
    if (bytes > INLINE_BYTES)
        MPI_Isend(buffer, bytes, MPI_BYTE, pipeline->peer, TAG_WORK, MPI_COMM_WORLD, request);
    else
        MPI_Send(buffer, bytes, MPI_BYTE, pipeline->peer, TAG_WORK, MPI_COMM_WORLD);
}

static void work(struct shape shape)
{
    struct pipeline pipeline = pipeline_create(0, shape);
    struct inbox inbox = inbox_create(0, pipeline.bytes, shape.depth + 1);
    for (;;) {
        MPI_Status status;
        const char *buffer = receive(&inbox, next_buffer(&pipeline), &status);
        if (status.MPI_TAG == TAG_STOP)
            break;
        send_buffer(&pipeline, buffer);
    }
    inbox_destroy(&inbox);
    pipeline_destroy(&pipeline);
}

static void hand_out(struct pipeline *pipeline, struct shape shape, uint64_t *built)
{
    char *buffer = next_buffer(pipeline);
    pipeline->firsts[pipeline->next] = *built;
    for (size_t i = 0; i < shape.batch; i++)
        package_fill(buffer + i * shape.size, shape.size, (*built)++);
    send_buffer(pipeline, buffer);
}

/* Returns the pipeline that the results came from. */
static struct pipeline *collect(struct pipeline *pipelines, struct inbox *inbox, struct shape shape)
{
    MPI_Status status;
    const char *buffer = receive(inbox, inbox->buffers, &status);
    struct pipeline *pipeline = &pipelines[status.MPI_SOURCE - 1];
    const uint64_t first = pipeline->firsts[advance(&pipeline->oldest, shape.depth)];
    for (size_t i = 0; i < shape.batch; i++)
        package_check(buffer + i * shape.size, shape.size, first + i);
    return pipeline;
}

static void manage(int workers, struct shape shape, double seconds)
{
    struct pipeline *pipelines = allocate(workers, sizeof *pipelines);
    struct inbox inbox = inbox_create(workers == 1 ? 1 : MPI_ANY_SOURCE, shape.batch * shape.size,
                                      shape.depth * workers + 1);
    for (int i = 0; i < workers; i++)
        pipelines[i] = pipeline_create(i + 1, shape);

    const double start_s = now_s();
    struct timer timer = {start_s + seconds};
    uint64_t built = 0, done = 0;
    for (size_t i = 0; i < shape.depth * workers; i++)
        hand_out(&pipelines[i % workers], shape, &built);
    for (; !timer_over(&timer, pipelines->bytes); done += shape.batch)
        hand_out(collect(pipelines, &inbox, shape), shape, &built);
    for (; done < built; done += shape.batch)
        collect(pipelines, &inbox, shape);
    printf("{\"rate\": %g}\n", (double)done / (now_s() - start_s));

    for (int i = 0; i < workers; i++) {
        MPI_Send(NULL, 0, MPI_BYTE, i + 1, TAG_STOP, MPI_COMM_WORLD);
        pipeline_destroy(&pipelines[i]);
    }
    free(pipelines);
    inbox_destroy(&inbox);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    int rank, ranks;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (argc < 5 || ranks < 2)
        die("usage: mpirun -n 2 mpi_loop SIZE BATCH SECONDS DEPTH...");

    for (int i = 4; i < argc; i++) {
        const struct shape shape = {(size_t)number(argv[1]), (size_t)number(argv[2]),
                                    (size_t)number(argv[i])};
        MPI_Barrier(MPI_COMM_WORLD);
        if (rank == 0)
            manage(ranks - 1, shape, number(argv[3]));
        else
            work(shape);
    }
    return MPI_Finalize();
}
