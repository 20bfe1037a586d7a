#include "cli/jobs/row.h"

#include "common/alloc.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

__attribute__((format(printf, 2, 3))) static void put(struct rows *rows, const char *format, ...)
{
    char text[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    string_add_text(&rows->text, text);
}

static void put_text(struct rows *rows, const char *before, const char *text)
{
    string_add_text(&rows->text, before);
    quote_text(rows->format, text, &rows->text);
}

static void write_text(struct rows *rows)
{
    session_write(rows->session, STDOUT_FILENO, BYTES(rows->text));
    string_clear(&rows->text);
}

static const Command__Template *template_of(const struct rows *rows)
{
    static const Command__Template none = COMMAND__TEMPLATE__INIT;
    return rows->command ? command_template(rows->command) : &none;
}

static bool is_column(const Command__Template *template, const char *name)
{
    for (size_t i = 0; i < template->n_columns; i++)
        if (strcmp(template->columns[i], name) == 0)
            return true;
    return false;
}

/* A name of inspan's own gives way to a column of the user's. */
static void put_own_name(struct rows *rows, const char *before, const char *wanted)
{
    char *name = must_strdup(wanted);
    while (is_column(template_of(rows), name)) {
        char *longer = must_format("inspan_%s", name);
        free(name);
        name = longer;
    }
    put_text(rows, before, name);
    free(name);
}

static const char *value_at(const struct rows *rows, size_t place)
{
    return place < rows->values.count ? rows->values.items[place] : "";
}

static void split(struct rows *rows, struct bytes package)
{
    if (!rows->command || !package_values(package, &rows->values))
        strings_clear(&rows->values);
}

static const char *status_of(const struct report *report)
{
    return report->unfinished ? "unfinished" : report->failure ? "failed" : "done";
}

static const char *host_of(const struct report *report)
{
    return report->failure && *report->failure->host ? report->failure->host : report->result->host;
}

static void on_output(void *user, int fd, uint32_t number, struct bytes bytes)
{
    struct rows *rows = user;
    if (fd != rows->fd)
        return;
    quote_add(&rows->quote, bytes);
    write_text(rows);
}

static int put_output(struct rows *rows, const char *before, const struct report *report, int fd,
                      inspan_error *error)
{
    string_add_text(&rows->text, before);
    rows->fd = fd;
    quote_begin(&rows->quote, rows->format, rows->format == FORMAT_CSV, &rows->text);
    const int code =
        transcript_replay(rows->transcript, report, 1, (struct listener){on_output, rows}, error);
    quote_end(&rows->quote);
    return code;
}

/* ---- JSON ---- */

static void put_json_inputs(struct rows *rows, uint64_t index)
{
    const Command__Template *template = template_of(rows);
    const size_t columns = template->n_columns;
    put(rows, "{\"index\":%" PRIu64 ",\"inputs\":{", index);
    for (size_t i = 0; i < columns; i++) {
        put_text(rows, i ? "," : "", template->columns[i]);
        put_text(rows, ":", value_at(rows, i));
    }
    if (template->lines)
        put_own_name(rows, columns ? "," : "", template->lines > 1 ? "lines" : "line");
    if (template->lines == 1)
        put_text(rows, ":", value_at(rows, columns));
    for (size_t i = columns; template->lines > 1 && i < MAX(rows->values.count, columns + 1); i++)
        put_text(rows, i == columns ? ":[" : ",", value_at(rows, i));
    put(rows, template->lines > 1 ? "]}" : "}");
}

static void put_json_failure(struct rows *rows, const Wire__Failure *failure)
{
    static const char *const causes[] = {
        [0] = "unknown",
        [INSPAN_CAUSE_ERROR] = "error",
        [INSPAN_CAUSE_SIGNAL] = "signal",
        [INSPAN_CAUSE_EXIT] = "exit",
        [INSPAN_CAUSE_TIMEOUT] = "timeout",
        [INSPAN_CAUSE_WORKER] = "worker",
        [INSPAN_CAUSE_MEMORY] = "memory",
        [INSPAN_CAUSE_PARENT] = "parent",
    };
    put_text(rows, ",\"cause\":", causes[failure->cause < COUNT_OF(causes) ? failure->cause : 0]);
    put_text(rows, ",\"message\":", failure->message);
}

static void put_seconds(struct rows *rows, const char *name, uint64_t us)
{
    put(rows, ",\"%s\":%" PRIu64 ".%06" PRIu64, name, us / 1000000, us % 1000000);
}

static void put_json_usage(struct rows *rows, const Command__Result *result)
{
    if (!result->started) {
        put(rows, ",\"exit_status\":null,\"attempt\":null,\"start\":null,\"wall_s\":null,"
                  "\"user_s\":null,\"system_s\":null,\"peak_memory\":null");
        return;
    }
    put(rows, ",\"exit_status\":%d,\"attempt\":%" PRIu32, result_status(result), result->attempt);
    put_seconds(rows, "start", result->start_us);
    put_seconds(rows, "wall_s", result->wall_us);
    put_seconds(rows, "user_s", result->user_us);
    put_seconds(rows, "system_s", result->system_us);
    put(rows, ",\"peak_memory\":%" PRIu64, result->peak_memory);
}

static int put_json(struct rows *rows, const struct report *report, inspan_error *error)
{
    put_json_inputs(rows, report->index);
    put_text(rows, ",\"status\":", status_of(report));
    if (report->failure)
        put_json_failure(rows, report->failure);
    if (*host_of(report))
        put_text(rows, ",\"host\":", host_of(report));
    else
        put(rows, ",\"host\":null");
    put_json_usage(rows, report->result);
    if (rows->transcript && (put_output(rows, ",\"output\":", report, STDOUT_FILENO, error) ||
                             put_output(rows, ",\"stderr\":", report, STDERR_FILENO, error)))
        return error->code;
    put(rows, "}");
    return 0;
}

void rows_add_plan(struct rows *rows, uint64_t index, struct bytes package, const char *command)
{
    split(rows, package);
    put_json_inputs(rows, index);
    put_text(rows, ",\"command\":", command);
    put(rows, "}\n");
    write_text(rows);
}

/* ---- CSV ---- */

void rows_begin(struct rows *rows)
{
    static const char *const own[] = {"status", "output", "exit_status", "message"};
    if (rows->format != FORMAT_CSV)
        return;
    const Command__Template *template = template_of(rows);
    put_own_name(rows, "", "index");
    if (template->lines)
        put_own_name(rows, ",", template->lines > 1 ? "lines" : "line");
    for (size_t i = 0; i < template->n_columns; i++)
        put_text(rows, ",", template->columns[i]);
    for (size_t i = 0; i < COUNT_OF(own); i++)
        put_own_name(rows, ",", own[i]);
    put(rows, "\n");
    write_text(rows);
}

static void put_csv_lines(struct rows *rows, size_t first)
{
    put(rows, ",");
    quote_begin(&rows->quote, FORMAT_CSV, true, &rows->text);
    for (size_t i = first; i < rows->values.count; i++) {
        quote_add(&rows->quote, (struct bytes){value_at(rows, i), strlen(value_at(rows, i))});
        quote_add(&rows->quote, (struct bytes){"\n", 1});
    }
    quote_end(&rows->quote);
}

static int put_csv(struct rows *rows, const struct report *report, inspan_error *error)
{
    const Command__Template *template = template_of(rows);
    put(rows, "%" PRIu64, report->index);
    if (template->lines)
        put_csv_lines(rows, template->n_columns);
    for (size_t i = 0; i < template->n_columns; i++)
        put_text(rows, ",", value_at(rows, i));
    put_text(rows, ",", status_of(report));
    if (put_output(rows, ",", report, STDOUT_FILENO, error))
        return error->code;
    put(rows, report->result->started ? ",%d" : ",", result_status(report->result));
    put_text(rows, ",", report->failure ? report->failure->message : "");
    return 0;
}

int rows_add(struct rows *rows, const struct report *report, const char *end, inspan_error *error)
{
    split(rows, BYTES(report->package));
    const int code = (rows->format == FORMAT_CSV ? put_csv : put_json)(rows, report, error);
    if (code)
        return code;
    string_add_text(&rows->text, end);
    write_text(rows);
    return 0;
}

void rows_fini(struct rows *rows)
{
    string_fini(&rows->text);
    strings_fini(&rows->values);
}
