#include "cli/jobs/printer.h"

#include <inttypes.h>

void printer_init(struct printer *printer, struct transcript *transcript,
                  const struct command *command, enum format format, enum liveness liveness)
{
    struct session *session = transcript->flow->session;
    *printer = (struct printer){session, transcript, {format, command, transcript, session}};
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO && format == FORMAT_PLAIN; fd++)
        printer->live[fd] = liveness == LIVE_ALWAYS ||
                            (liveness == LIVE_ON_TERMINAL && sink_is_terminal(session->sink, fd));
    rows_begin(&printer->rows);
}

void printer_fini(struct printer *printer)
{
    rows_fini(&printer->rows);
}

static bool is_all_live(const struct printer *printer)
{
    return printer->live[STDOUT_FILENO] && printer->live[STDERR_FILENO];
}

static void start_again(struct printer *printer)
{
    session_say(printer->session,
                "inspan: package %" PRIu64 " was started again; its output starts over",
                printer->shown.index);
    printer->shown = (struct bookmark){printer->shown.index};
}

static void turn_to(struct printer *printer, uint64_t index)
{
    if (printer->shown.index != index)
        printer->shown = (struct bookmark){index};
}

static void on_accepted(void *user, int fd, uint32_t number, struct bytes bytes)
{
    struct printer *printer = user;
    if (number > printer->shown.chunks || !printer->live[fd])
        session_write(printer->session, fd, bytes);
}

int printer_print(struct printer *printer, const struct report *report, inspan_error *error)
{
    if (printer->rows.format != FORMAT_PLAIN)
        return rows_add(&printer->rows, report, "\n", error);
    turn_to(printer, report->index);
    if (printer->shown.chunks && report->result->started &&
        report->result->token != printer->shown.token)
        start_again(printer);
    return transcript_replay(printer->transcript, report,
                             is_all_live(printer) ? printer->shown.chunks + 1 : 1,
                             (struct listener){on_accepted, printer}, error);
}

static void on_live(void *user, int fd, uint32_t number, struct bytes bytes)
{
    struct printer *printer = user;
    if (printer->live[fd])
        session_write(printer->session, fd, bytes);
}

bool printer_follow(struct printer *printer, uint64_t index)
{
    if (!printer->live[STDOUT_FILENO] && !printer->live[STDERR_FILENO])
        return false;
    turn_to(printer, index);
    if (transcript_follow(printer->transcript, &printer->shown, is_all_live(printer),
                          (struct listener){on_live, printer}))
        return true;
    if (!transcript_was_restarted(printer->transcript, &printer->shown))
        return false;
    start_again(printer);
    return true;
}
