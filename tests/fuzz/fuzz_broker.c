/* Two clients' messages into a real broker that has no workers. Whatever they were, it must stop
 * when it is told to, and leave nothing behind. Every path is turned into the scratch directory. */
#include "broker/connection.h"
#include "tests/fuzz/rig.h"
#include "tests/fuzz/script.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

struct bench {
    struct rig rig;
    char *cluster, *work;
    struct broker *broker;
    struct link *clients[2];
};

/* An offline broker takes standard input as its client, and would close it. The linker puts this
 * before the real call; the client that connects at each restart stands in. */
__typeof__(connection_accept) __real_connection_accept, __wrap_connection_accept;

void __wrap_connection_accept(void *broker, struct channel channel)
{
    REQUIRE(channel.fd == STDIN_FILENO);
}

static bool confine_text(char **text, const char *root)
{
    if ((*text)[0] == '/') {
        char *inside = must_format("%s%s", root, (*text)[1] ? *text : "");
        free(*text);
        *text = inside;
    }
    return !strstr(*text + ((*text)[0] == '/' ? strlen(root) : 0), "..");
}

/* Any string may be a path. False if one could lead out of `root`, the working directory. */
static bool confine(ProtobufCMessage *message, const char *root)
{
    bool confined = true;
    for (unsigned f = 0; message && f < message->descriptor->n_fields; f++) {
        const ProtobufCFieldDescriptor *field = &message->descriptor->fields[f];
        const bool repeated = field->label == PROTOBUF_C_LABEL_REPEATED;
        void *member = (char *)message + field->offset;
        void *items = repeated ? *(void **)member : member;
        const size_t count = repeated ? *(size_t *)((char *)message + field->quantifier_offset) : 1;
        for (size_t i = 0; i < count; i++) {
            if (field->type == PROTOBUF_C_TYPE_STRING)
                confined &= confine_text((char **)items + i, root);
            else if (field->type == PROTOBUF_C_TYPE_MESSAGE)
                confined &= confine(((ProtobufCMessage **)items)[i], root);
        }
    }
    return confined;
}

static void on_stopped(void *user, bool out_of_time)
{
    ((struct bench *)user)->broker = NULL;
}

static void start(struct bench *bench, bool offline)
{
    static const struct pool_terms pool = {"licence", 2};
    const struct broker_options options = {
        .directory = bench->cluster,
        .offline = offline,
        .pools = &pool,
        .pool_count = 1,
        .silence_ms = DEFAULT_SILENCE_MS,
        .on_stopped = on_stopped,
        .user = bench,
    };
    REQUIRE(broker_open(bench->rig.hub, &options, &bench->broker, NULL) == 0);
}

static void hang_up(struct link **client)
{
    link_close(*client);
    *client = NULL;
}

/* Before the broker is called: one that is closing says so only when the loop has run. */
static bool is_up(struct bench *bench)
{
    rig_settle(&bench->rig);
    return bench->broker;
}

static void stop(struct bench *bench)
{
    if (is_up(bench))
        broker_stop(bench->broker, false);
    while (bench->broker)
        uv_run(&bench->rig.loop, UV_RUN_ONCE);
    for (size_t i = 0; i < COUNT_OF(bench->clients); i++)
        hang_up(&bench->clients[i]);
}

static void connect_client(struct bench *bench, struct link **client, bool greet)
{
    __real_connection_accept(bench->broker,
                             (struct channel){.fd = rig_connect(&bench->rig, client)});
    if (greet)
        link_send(*client,
                  FRAME(HELLO, hello, MESSAGE(Hello, hello, .protocol = PROTOCOL_VERSION)));
}

static void play(struct bench *bench, struct step *step)
{
    struct link **client = &bench->clients[step->control & CONTROL_SECOND];
    const enum broker_act act = step->control >> CONTROL_BITS;
    if (act == ACT_HANG_UP || act == ACT_NO_HELLO)
        hang_up(client);
    if (act == ACT_RESTART || act == ACT_RESTART_OFFLINE) {
        stop(bench);
        start(bench, act == ACT_RESTART_OFFLINE);
        connect_client(bench, client, true);
    } else if (!*client && is_up(bench)) {
        connect_client(bench, client, act != ACT_NO_HELLO);
    }
    step_send(step, confine(step->message, bench->work) ? *client : NULL);
    if (!(step->control & CONTROL_HURRY))
        rig_settle(&bench->rig);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bench bench = {
        .rig.threaded = true,
        .cluster = must_format("%s/cluster", rig_scratch()),
        .work = must_format("%s/work", rig_scratch()),
    };
    const int home = open(".", O_PATH | O_CLOEXEC);
    REQUIRE(mkdir(bench.work, S_IRWXU) == 0 && chdir(bench.work) == 0);
    rig_init(&bench.rig);
    start(&bench, false);
    struct step step;
    for (struct script script = {data, data + size}; script_next(&script, bench.rig.hub, &step);)
        play(&bench, &step);
    stop(&bench);
    rig_fini(&bench.rig);
    REQUIRE(fchdir(home) == 0 && close(home) == 0);
    rig_clear_scratch();
    free(bench.cluster);
    free(bench.work);
    return 0;
}
