#include "cli/inputs/splitter.h"

#include "common/alloc.h"
#include "common/util.h"

#include <string.h>

#define BLANKS " \t"

static int is_space(unsigned char byte)
{
    return byte == ' ';
}

static int is_nothing(unsigned char byte)
{
    return 0;
}

static void *must_realloc(void *pointer, size_t size)
{
    return must(realloc(pointer, size));
}

void splitter_init(struct splitter *splitter, char separator, bool trim)
{
    *splitter = (struct splitter){.separator = separator};
    csv_init(&splitter->parser, CSV_APPEND_NULL | CSV_REPALL_NL | CSV_STRICT);
    csv_set_delim(&splitter->parser, (unsigned char)separator);
    csv_set_space_func(&splitter->parser, trim && separator != ' ' ? is_space : is_nothing);
    csv_set_realloc_func(&splitter->parser, must_realloc);
    csv_set_blk_size(&splitter->parser, 256 * KIB);
}

void splitter_fini(struct splitter *splitter)
{
    csv_free(&splitter->parser);
    cells_fini(&splitter->cells);
}

static void on_cell(void *text, size_t size, void *user)
{
    struct splitter *splitter = user;
    splitter->too_wide = splitter->cells.count == INPUTS_MAX_COLUMNS;
    if (splitter->too_wide)
        return;
    cells_add(&splitter->cells, text, size);
    if (strspn(text, BLANKS) < size) {
        splitter->filled++;
        splitter->end = splitter->cells.count;
    }
}

static void on_row(int terminator, void *user)
{
    ((struct splitter *)user)->open = false;
}

/* Strict parsing finds a quote that was left open before it swallows other rows. It also stops at
 * one within an unquoted cell, as in 5" disk, which is harmless and is let through. */
static bool parse(struct splitter *splitter, const char *text, size_t size)
{
    struct csv_parser *parser = &splitter->parser;
    const unsigned char strict = (unsigned char)csv_get_opts(parser);
    size_t used = 0;
    while ((used += csv_parse(parser, text + used, size - used, on_cell, on_row, splitter)) <
           size) {
        if (parser->quoted)
            return false;
        csv_set_opts(parser, strict & ~CSV_STRICT);
        used += csv_parse(parser, text + used, 1, on_cell, on_row, splitter);
        csv_set_opts(parser, strict);
    }
    return true;
}

static enum split abandon(struct splitter *splitter, enum split fault)
{
    csv_fini(&splitter->parser, NULL, NULL, NULL);
    splitter->open = false;
    return fault;
}

enum split splitter_add(struct splitter *splitter, const struct line *line)
{
    if (!splitter->open) {
        cells_clear(&splitter->cells);
        splitter->filled = splitter->end = 0;
        splitter->place = line->place;
        splitter->open = true;
        splitter->too_wide = false;
    } else if (line->follows_crlf) {
        parse(splitter, "\n", 1);
    }
    if (line->place.offset + line->size - splitter->place.offset > INPUTS_MAX_ROW_BYTES)
        return abandon(splitter, SPLIT_TOO_LONG);
    if (!parse(splitter, line->text, line->size))
        return abandon(splitter, SPLIT_STRAY_QUOTE);
    parse(splitter, line->ends_in_cr ? "\r" : "\n", 1);
    if (splitter->too_wide)
        return abandon(splitter, SPLIT_TOO_WIDE);
    return splitter->open ? SPLIT_OPEN : splitter->filled > 0 ? SPLIT_ROW : SPLIT_BLANK;
}

const char *splitter_name(const struct splitter *splitter, size_t index, size_t *size)
{
    const char *name = cells_at(&splitter->cells, index);
    name += strspn(name, BLANKS);
    *size = strlen(name);
    while (*size > 0 && strchr(BLANKS, name[*size - 1]))
        --*size;
    return name;
}
