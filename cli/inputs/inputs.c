/* Checks the options, and combines a source with the sweeps. */
#include "cli/inputs/inputs.h"

#include "cli/inputs/source.h"
#include "cli/inputs/sweep.h"
#include "common/alloc.h"
#include "common/error.h"
#include "common/text.h"
#include "common/util.h"

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_COUNTED_BYTES (64 << 20) /* of lines; a longer file is not worth the delay */
#define UNKNOWN UINT64_MAX

struct inputs {
    struct inputs_options options;
    struct sweep *sweeps;
    size_t sweep_count;
    struct hints hints;
    struct feed *feed;
    struct source *source;

    struct cells names;
    char *notice;
    bool ends_in_total;
    uint64_t source_total, source_taken; /* of its rows or items */

    struct cells taken; /* from the source, for all combinations of the sweeps */
    bool complete;      /* it is no longer being gathered */
    bool ended;         /* the source has */
    struct cells values;
};

/* Messages quote what users typed. */
static int printable(int status, inspan_error *error)
{
    if (status < 0 && error) {
        const inspan_error raw = *error;
        text_printable(error->message, sizeof error->message, raw.message);
    }
    return status;
}

static int check_options(const struct inputs_options *options, inspan_error *error)
{
    const char *const names[] = {"--lines", "--commands", "--array", "--table"};
    const char *const values[] = {options->lines, options->commands, options->array,
                                  options->table};
    const char *given = NULL;
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (values[i] && given)
            return error_set(error, INSPAN_EINVAL,
                             "%s and %s do not go together; only --sweep adds to another source",
                             given, names[i]);
        given = values[i] ? names[i] : given;
    }
    if (options->null_separated && !options->lines && !options->commands)
        return error_set(error, INSPAN_EINVAL, "-0 needs --lines or --commands");
    if (options->group > 0 && !options->lines && !options->array)
        return error_set(error, INSPAN_EINVAL, "-n needs --lines or --array");
    if (options->group > INPUTS_MAX_GROUP)
        return error_set(error, INSPAN_EINVAL, "-n may be at most %d", INPUTS_MAX_GROUP);
    return 0;
}

static bool is_swept(const struct inputs *inputs, const char *name, size_t among)
{
    for (size_t i = 0; i < among; i++)
        if (strcmp(inputs->sweeps[i].name, name) == 0)
            return true;
    return false;
}

static int open_sweeps(struct inputs *inputs, inspan_error *error)
{
    for (const char *const *text = inputs->options.sweeps; text && *text; text++) {
        const size_t index = inputs->sweep_count++;
        inputs->sweeps = must(reallocarray(inputs->sweeps, index + 1, sizeof *inputs->sweeps));
        const int status = sweep_init(&inputs->sweeps[index], *text, error);
        if (status != 0)
            return status;
        if (is_swept(inputs, inputs->sweeps[index].name, index))
            return error_set(error, INSPAN_EINVAL,
                             "--sweep %.60s is given twice; list all its values in one",
                             inputs->sweeps[index].name);
    }
    return 0;
}

static void gather_hints(struct inputs *inputs)
{
    for (const char *const *word = inputs->options.placeholders; word && *word; word++) {
        const bool built_in =
            !strcmp(*word, "index") || !strcmp(*word, "seed") || !strcmp(*word, "#");
        if (**word && !is_swept(inputs, *word, inputs->sweep_count))
            cells_add_text(built_in ? &inputs->hints.optional : &inputs->hints.required, *word);
    }
}

static int open_source(struct inputs *inputs, inspan_error *error)
{
    const struct inputs_options *options = &inputs->options;
    if (options->array)
        return array_create(options->array, &inputs->source, &inputs->source_total, error);
    const char *lines = options->lines ? options->lines : options->commands;
    inputs->source_total = lines || options->table ? UNKNOWN : 1;
    if (!lines && !options->table)
        return 0;
    inputs->feed = must_alloc(1, sizeof *inputs->feed);
    if (!lines)
        return feed_init(inputs->feed, options->table, FEED_TABLE, error);
    inputs->source = lines_create(inputs->feed, options->commands);
    return feed_init(inputs->feed, lines, options->null_separated ? FEED_NULS : FEED_LINES, error);
}

int inputs_open(const struct inputs_options *options, struct inputs **inputs, inspan_error *error)
{
    struct inputs *made = must_alloc(1, sizeof *made);
    made->options = *options;
    int status = check_options(options, error);
    if (status == 0)
        status = open_sweeps(made, error);
    if (status == 0)
        status = open_source(made, error);
    if (status != 0) {
        inputs_close(made);
        return printable(status, error);
    }
    gather_hints(made);
    *inputs = made;
    return 0;
}

static void drop_source(struct inputs *inputs)
{
    if (inputs->source)
        inputs->source->destroy(inputs->source);
    inputs->source = NULL;
}

void inputs_close(struct inputs *inputs)
{
    if (!inputs)
        return;
    drop_source(inputs);
    if (inputs->feed)
        feed_fini(inputs->feed);
    free(inputs->feed);
    for (size_t i = 0; i < inputs->sweep_count; i++)
        sweep_fini(&inputs->sweeps[i]);
    free(inputs->sweeps);
    cells_fini(&inputs->hints.required);
    cells_fini(&inputs->hints.optional);
    cells_fini(&inputs->names);
    cells_fini(&inputs->taken);
    cells_fini(&inputs->values);
    free(inputs->notice);
    free(inputs);
}

static int check_names(const struct inputs *inputs, inspan_error *error)
{
    for (size_t i = 0; i < inputs->names.count; i++)
        if (is_swept(inputs, cells_at(&inputs->names, i), inputs->sweep_count))
            return feed_refuse(inputs->feed, inputs->source->header_line, error, INSPAN_EINVAL,
                               "both a column and a --sweep are named '%.60s'; rename one",
                               cells_at(&inputs->names, i));
    return INPUTS_READY;
}

static int start_table(struct inputs *inputs, inspan_error *error)
{
    int status = INPUTS_READY;
    if (!inputs->source)
        status = table_detect(inputs->feed, &inputs->hints, &inputs->source, error);
    if (inputs->source &&
        (status = inputs->source->start(inputs->source, &inputs->names, error)) == INPUTS_READY)
        return check_names(inputs, error);
    if (status == INPUTS_END)
        return feed_refuse(inputs->feed, 1, error, INSPAN_EINVAL,
                           "the table is empty; expected a row of column names");
    return status;
}

static bool is_total(const struct cells *row)
{
    const char *first = row->count > 1 ? cells_at(row, 0) : "";
    return !strcasecmp(first, "total") || !strcasecmp(first, "totals") ||
           !strcasecmp(first, "grand total");
}

/* Reads a regular file to its end, for its faults and its total, and starts again. */
static int rehearse(struct inputs *inputs, inspan_error *error)
{
    int status;
    uint64_t total = 0;
    for (; (status = inputs->source->next(inputs->source, &inputs->taken, error)) == 0; total++) {
        inputs->ends_in_total = inputs->options.table && is_total(&inputs->taken);
        cells_clear(&inputs->taken);
    }
    if (status == INPUTS_END)
        status = feed_rewind(inputs->feed, error);
    inputs->source_total = total;
    if (status != 0 || !inputs->options.table)
        return status;
    drop_source(inputs);
    cells_clear(&inputs->names);
    return start_table(inputs, error);
}

static void write_notice(struct inputs *inputs)
{
    const struct source *source = inputs->source;
    char title[100] = "";
    if (source->title_line > 0 && source->title_line < source->header_line)
        snprintf(title, sizeof title,
                 "line %zu is taken as the header, and the text above is skipped",
                 source->header_line);
    const char *total =
        inputs->ends_in_total ? "the last row looks like a total, but runs like any other" : "";
    char name[400];
    if (*title || *total)
        inputs->notice =
            must_format("%s: %s%s%s", text_printable(name, sizeof name, inputs->feed->name), title,
                        *title && *total ? "; " : "", total);
}

int inputs_start(struct inputs *inputs, inspan_error *error)
{
    const struct feed *feed = inputs->feed;
    const bool table = inputs->options.table;
    int status = table ? start_table(inputs, error) : INPUTS_READY;
    if (status == INPUTS_READY && feed && feed->regular &&
        (table || feed->file_size <= MAX_COUNTED_BYTES))
        status = rehearse(inputs, error);
    if (status != INPUTS_READY)
        return printable(status, error);
    for (size_t i = 0; i < inputs->sweep_count; i++)
        cells_add_text(&inputs->names, inputs->sweeps[i].name);
    cells_list(&inputs->names);
    if (table)
        write_notice(inputs);
    return INPUTS_READY;
}

const char *const *inputs_columns(const struct inputs *inputs, size_t *count)
{
    *count = inputs->names.count;
    return inputs->names.list;
}

bool inputs_total(const struct inputs *inputs, uint64_t *total)
{
    if (inputs->source_total == UNKNOWN)
        return false;
    const size_t group = MAX(inputs->options.group, 1);
    uint64_t rows = inputs->source_total / group + (inputs->source_total % group > 0);
    for (size_t i = 0; i < inputs->sweep_count; i++)
        if (inputs->sweeps[i].total == UNKNOWN ||
            __builtin_mul_overflow(rows, inputs->sweeps[i].total, &rows))
            return false;
    *total = rows;
    return true;
}

const char *inputs_notice(const struct inputs *inputs)
{
    return inputs->notice;
}

static int take_one(struct inputs *inputs, inspan_error *error)
{
    if (inputs->ended)
        return INPUTS_END;
    if (!inputs->source) {
        inputs->ended = true;
        return INPUTS_READY;
    }
    const int status = inputs->source->next(inputs->source, &inputs->taken, error);
    inputs->ended = status == INPUTS_END;
    inputs->source_taken += status == INPUTS_READY;
    const uint64_t total = inputs->source_total;
    if (total != UNKNOWN &&
        (inputs->ended ? inputs->source_taken < total : inputs->source_taken > total))
        return error_set(error, INSPAN_EINVAL, "%.400s changed while it was being read",
                         inputs->feed->name);
    return status;
}

/* What it has gathered of a group is still there after INPUTS_WAIT. */
static int take(struct inputs *inputs, inspan_error *error)
{
    const struct cells *taken = &inputs->taken;
    int status;
    do {
        status = take_one(inputs, error);
        if (status == INPUTS_READY && inputs->options.group > 1 &&
            taken->size - taken->count > INPUTS_MAX_ROW_BYTES)
            return error_set(error, INSPAN_ELIMIT,
                             "-n %zu: the values of one package pass the limit of %d MiB",
                             inputs->options.group, INPUTS_MAX_ROW_BYTES >> 20);
    } while (status == INPUTS_READY && taken->count < inputs->options.group);
    return status == INPUTS_END && taken->count > 0 ? INPUTS_READY : status;
}

static bool advance_sweeps(struct inputs *inputs)
{
    for (size_t i = inputs->sweep_count; i > 0; i--)
        if (sweep_advance(&inputs->sweeps[i - 1]))
            return true;
    return false;
}

int inputs_next(struct inputs *inputs, struct inputs_row *row, inspan_error *error)
{
    if (inputs->complete && !advance_sweeps(inputs)) {
        inputs->complete = false;
        cells_clear(&inputs->taken);
    }
    const int status = inputs->complete ? INPUTS_READY : take(inputs, error);
    if (status != INPUTS_READY)
        return printable(status, error);
    inputs->complete = true;

    const size_t cells = inputs->options.table ? inputs->taken.count : 0;
    cells_clear(&inputs->values);
    for (size_t i = 0; i < cells; i++)
        cells_add_text(&inputs->values, cells_at(&inputs->taken, i));
    for (size_t i = 0; i < inputs->sweep_count; i++)
        sweep_add_value(&inputs->sweeps[i], &inputs->values);
    *row = (struct inputs_row){
        .items = cells_list(&inputs->taken),
        .item_count = inputs->taken.count - cells,
        .values = cells_list(&inputs->values),
    };
    return INPUTS_READY;
}

int inputs_descriptor(const struct inputs *inputs)
{
    return inputs->feed ? inputs->feed->epoll_fd : -1;
}

void inputs_wait(const struct inputs *inputs)
{
    poll(&(struct pollfd){.fd = inputs_descriptor(inputs), .events = POLLIN}, 1, -1);
}
