/* seeds DIRECTORY
 *
 * Writes the first inputs of each target into DIRECTORY/TARGET: conversations as they should go.
 * Each is also written as it is on the wire, for the frame decoder. */
#include "common/alloc.h"
#include "tests/fuzz/script.h"

#include <err.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#define ACT(act) ((act) << CONTROL_BITS)
#define BYTES(literal) ((ProtobufCBinaryData){sizeof(literal) - 1, (uint8_t *)(literal)})
#define NOTHING BYTES("")
#define OFFSETS BYTES("\0\0\0\0\1\0\0\0\1\0\0\0\4\0\0\0") /* three items in four bytes */
#define SAY(control, KIND, Type, type, ...)                                                        \
    say(control, FRAME(KIND, type, MESSAGE(Type, type, __VA_ARGS__)), NOTHING, NOTHING)
#define ASK(control, ...)                                                                          \
    SAY(control, QUERY, Query, query, .id = 100 + queries++, .directory = "/", __VA_ARGS__)

static const char *directory;
static FILE *script, *wire;
static uint64_t queries;

static FILE *create(const char *target)
{
    static int count;
    char *folder = must_format("%s/%s", directory, target);
    char *path = must_format("%s/seed-%d", folder, count++);
    FILE *file = mkdir(folder, 0777) == 0 || errno == EEXIST ? fopen(path, "w") : NULL;
    if (!file)
        err(1, "cannot write %s", path);
    free(folder);
    free(path);
    return file;
}

static void begin(const char *target)
{
    script = create(target);
    wire = create("frames");
    fputc(7, wire);
}

static void end(void)
{
    if (fclose(script) != 0 || fclose(wire) != 0)
        err(1, "cannot write a seed");
}

static void put_message(FILE *file, const ProtobufCMessage *message)
{
    struct slice bytes = message_pack(message);
    fwrite(bytes.data, 1, bytes.size, file);
    slice_release(&bytes);
}

static void put_frame(const Wire__Frame *frame)
{
    const uint32_t length = htole32((uint32_t)wire__frame__get_packed_size(frame));
    fwrite(&length, sizeof length, 1, wire);
    put_message(wire, &frame->base);
}

static void say(int control, Wire__Frame *frame, ProtobufCBinaryData data,
                ProtobufCBinaryData offsets)
{
    fprintf(script, "%c%c", control, frame->body_case);
    put_message(script, &frame->hello->base); /* all bodies share one pointer */
    const ProtobufCBinaryData parts[] = {data, offsets};
    Wire__Frame whole = *frame;
    whole.attachments =
        (Wire__Attachment *[]){MESSAGE(Attachment, attachment, .size = data.len),
                               MESSAGE(Attachment, attachment, .size = offsets.len)};
    whole.n_attachments = offsets.len ? 2 : data.len > 0;
    put_frame(&whole);
    for (size_t i = 0; i < whole.n_attachments; i++) {
        fputs(SCRIPT_PART, script);
        fwrite(parts[i].data, 1, parts[i].len, script);
        fwrite(parts[i].data, 1, parts[i].len, wire);
    }
    fputs(SCRIPT_STEP, script);
}

static void send_packages(int control, uint64_t job, uint64_t carried)
{
    say(control,
        FRAME(PACKAGES, packages,
              MESSAGE(Packages, packages, .job = job, .count = 3, .carried = carried)),
        BYTES("abcd"), OFFSETS);
    say(control | CONTROL_INFLATE,
        FRAME(PACKAGES, packages, MESSAGE(Packages, packages, .job = job, .first = 3, .count = 4)),
        BYTES("efgh"), NOTHING);
}

/* Completes `job`, and sends it with all its packages. */
static void submit(int control, Wire__Job *job)
{
    uint8_t id[JOB_ID_BYTES];
    job->id = (ProtobufCBinaryData){sizeof id, memset(id, (int)(0x11 * job->handle), sizeof id)};
    job->path = "work";
    job->directory = "/";
    job->variants = (Wire__Needs *[]){MESSAGE(Needs, needs, .cores = 1)};
    job->n_variants = 1;
    job->shared_size = 2;
    say(control, FRAME(JOB, job, job), BYTES("sh"), NOTHING);
    control &= CONTROL_SECOND;
    send_packages(control, job->handle,
                  job->access == WIRE__ACCESS__ACCESS_REPLACE && job->commands);
    SAY(control, END, End, end, .job = job->handle, .count = 7);
}

static void seed_attached(void)
{
    begin("broker");
    SAY(ACT(ACT_NO_HELLO), HELLO, Hello, hello, .protocol = PROTOCOL_VERSION, .observer = true);
    submit(0, MESSAGE(Job, job, .handle = 1, .limit = 2, .total = 7, .uses = (char *[]){"licence"},
                      .n_uses = 1));
    SAY(0, CONSUMED, Consumed, consumed, .job = 1, .bytes = 8, .floor = 1);
    SAY(0, PRINT_CREDIT, PrintCredit, print_credit, .job = 1, .bytes = 8);
    SAY(0, HEARTBEAT, Heartbeat, heartbeat, .load = 1);
    for (char **request = (char *[]){"status", "topo", "wait", "job", NULL}; *request; request++)
        ASK(CONTROL_SECOND, .request = *request, .reference = "11111111");
    SAY(0, CANCEL, Cancel, cancel, .job = 1);
    ASK(0, .request = "drain");
    end();
}

static void seed_kept(char *name)
{
    char *reference = *name ? name : "last";
    begin("broker");
    submit(0, MESSAGE(Job, job, .handle = 1, .name = name, .detached = true, .commands = true));
    for (char **request = (char *[]){"hold", "output", "settled", "cancel", "retry", "release",
                                     "cancel", "forget", NULL};
         *request; request++)
        ASK(CONTROL_SECOND, .request = *request, .reference = reference,
            .changes = MESSAGE(Job, job, .retries = 1));
    end();

    begin("broker");
    submit(0, MESSAGE(Job, job, .handle = 1, .name = name, .detached = !*name));
    SAY(ACT(ACT_RESTART), JOB, Job, job, .handle = 2, .access = WIRE__ACCESS__ACCESS_FOLLOW,
        .reference = reference, .directory = "/", .start = 1);
    SAY(ACT(ACT_RESTART_OFFLINE), JOB, Job, job, .handle = 3, .access = WIRE__ACCESS__ACCESS_READ,
        .reference = reference, .directory = "/");
    SAY(0, CONSUMED, Consumed, consumed, .job = 3, .bytes = 8, .floor = 1);
    end();
}

static void seed_second_job(Wire__Job *second, bool cancel)
{
    begin("broker");
    submit(0, MESSAGE(Job, job, .handle = 1, .name = "a"));
    if (cancel)
        SAY(0, CANCEL, Cancel, cancel, .job = 1);
    submit(CONTROL_SECOND, second);
    ASK(ACT(ACT_HANG_UP), .request = "cancel", .reference = "/a.inspan");
    ASK(0, .request = "retry", .reference = "a");
    ASK(0, .request = "down");
    end();
}

static void seed_client(uint64_t job, int options)
{
    begin("client");
    fputc(options, script);
    SAY(0, HELLO, Hello, hello, .protocol = PROTOCOL_VERSION, .silence_ms = DEFAULT_SILENCE_MS);
    SAY(ACT(ACT_WRITE), WINDOW, Window, window, .job = job, .packages = 20, .bytes = 1000);
    SAY(0, STORED, Stored, stored, .job = job, .count = 4);
    SAY(0, PRINTED, Printed, printed, .job = job, .host = "n1", .text = BYTES("hi"), .chunk = 1);
    if (job == HANDLE_READER) {
        send_packages(0, job, 0);
        SAY(0, SKIPPED, Skipped, skipped, .job = job, .first = 6, .count = 1);
    }
    if (job != HANDLE_DETACHED) {
        SAY(ACT(ACT_PAUSE_WITHIN), FAILURE, Failure, failure, .job = job, .index = 3,
            .message = "no", .detail = BYTES("d"));
        say(0, FRAME(RESULTS, results, MESSAGE(Results, results, .job = job, .count = 3)),
            BYTES("abcd"), OFFSETS);
        say(ACT(ACT_RESUME) | CONTROL_INFLATE,
            FRAME(RESULTS, results, MESSAGE(Results, results, .job = job, .first = 4, .count = 2)),
            BYTES("efgh"), NOTHING);
    }
    say(0, FRAME(ANSWER, answer, MESSAGE(Answer, answer, .id = HANDLE_QUERY + job % 2)),
        BYTES("{}"), NOTHING);
    SAY(ACT(ACT_END), FINISHED, Finished, finished, .job = job, .code = -options);
    SAY(0, BYE, Bye, bye, .code = INSPAN_ESTOPPED, .message = "stopped");
    end();
}

static void seed_loans(void)
{
    wire = create("frames");
    fputc(1, wire);
    Wire__Memory *memory =
        MESSAGE(Memory, memory, .block_offset = 4096, .block_size = 8192, .offset = 16);
    put_frame(MESSAGE(Frame, frame, .offer = memory, .offer_accepted = true));
    Wire__Frame *frame = FRAME(PACKAGES, packages, MESSAGE(Packages, packages, .count = 2));
    frame->attachments = (Wire__Attachment *[]){
        MESSAGE(Attachment, attachment, .size = 100, .memory = memory, .loan = 1)};
    frame->n_attachments = 1;
    put_frame(frame);
    put_frame(MESSAGE(Frame, frame, .released = (uint64_t[]){1}, .n_released = 1));
    fclose(wire);
}

/* Each text goes to every source. */
static void seed_inputs(void)
{
    static const char *const texts[] = {
        "\357\273\277sep=;\r\nRuns;\r\n\r\na;index\r\n\"x;\"\"\r\n\";007\r\n",
        "# note, here\na, b,\n1, 5\" disk\n,\nTotal, 2",
        "{\"a\": 1.10, \"b\": [1e999, \"\\u00e9\"]}\n{\"b\": null, \"a\": \"x\"}\n",
        "001-100:2,200",
        "x=-1.5:2e1:.25,a\\,b,12\\:30",
    };
    for (size_t i = 0; i < COUNT_OF(texts) * 8; i++) {
        FILE *file = create("inputs");
        fprintf(file, "%c%c%s", (int)(i % 8), 2, texts[i / 8]);
        fclose(file);
    }
}

int main(int argc, char **argv)
{
    if (argc != 2)
        errx(2, "usage: seeds DIRECTORY");
    directory = argv[1];
    seed_attached();
    seed_kept("");
    seed_kept("a");
    seed_second_job(MESSAGE(Job, job, .handle = 2, .name = "a"), false);
    seed_second_job(MESSAGE(Job, job, .handle = 2, .name = "a"), true);
    seed_second_job(MESSAGE(Job, job, .handle = 2, .name = "a", .detached = true, .commands = true,
                            .access = WIRE__ACCESS__ACCESS_REPLACE),
                    true);
    seed_second_job(MESSAGE(Job, job, .handle = 2, .name = "a", .detached = true,
                            .access = WIRE__ACCESS__ACCESS_REPLACE),
                    true);
    seed_second_job(
        MESSAGE(Job, job, .handle = 2, .name = "b", .after = (char *[]){"a"}, .n_after = 1), true);
    seed_second_job(MESSAGE(Job, job, .handle = 2, .detached = true, .after_each = "a"), false);
    for (uint64_t job = HANDLE_PUBLIC; job <= HANDLE_READER; job++)
        for (int options = 0; options < 4; options++)
            seed_client(job, options);
    seed_loans();
    seed_inputs();
}
