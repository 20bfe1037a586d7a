/* JSON Lines. Jansson forgets how a number was spelt, so it is given an object's keys and values
 * one at a time, and says how many bytes each took. The first object's keys are the columns. */
#include "cli/inputs/source.h"

#include "common/alloc.h"

#include <jansson.h>
#include <string.h>

struct jsonl {
    struct source source;
    struct feed *feed;
    json_t *first; /* like all rows here, an object of strings */
};

struct cursor {
    const struct feed *feed;
    size_t line;
    const char *start, *at, *end;
    inspan_error *error;
};

static int refuse(const struct cursor *cursor, const char *cause)
{
    return feed_refuse(cursor->feed, cursor->line, cursor->error, INSPAN_EINVAL,
                       "byte %td: %s; JSON Lines has one whole object on each line",
                       cursor->at - cursor->start + 1, cause);
}

static void skip_blanks(struct cursor *cursor)
{
    cursor->at += strspn(cursor->at, " \t");
}

static bool skip(struct cursor *cursor, char mark)
{
    skip_blanks(cursor);
    const bool found = *cursor->at == mark;
    cursor->at += found;
    return found;
}

/* A string's contents, nothing for null, and anything else as it was typed. */
static int parse_value(struct cursor *cursor, json_t **text)
{
    skip_blanks(cursor);
    json_error_t fault;
    json_t *value =
        json_loadb(cursor->at, (size_t)(cursor->end - cursor->at),
                   JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK | JSON_DECODE_INT_AS_REAL, &fault);
    const enum json_error_code code = value ? json_error_unknown : json_error_code(&fault);
    if (code == json_error_null_character)
        return refuse(cursor, "a string holds \\u0000, which no argument can");
    const bool huge = code == json_error_numeric_overflow && !strchr("[{", *cursor->at);
    if (!value && !huge)
        return refuse(cursor, fault.text);
    const size_t size = (size_t)fault.position;
    *text = json_is_string(value) ? json_incref(value)
                                  : must(json_stringn(cursor->at, json_is_null(value) ? 0 : size));
    json_decref(value);
    cursor->at += size;
    return 0;
}

static int add_member(const struct cursor *cursor, json_t *row, const char *key, json_t *value)
{
    if (!*key)
        return feed_refuse(cursor->feed, cursor->line, cursor->error, INSPAN_EINVAL,
                           "a key is empty; name or remove it");
    if (json_object_get(row, key))
        return feed_refuse(cursor->feed, cursor->line, cursor->error, INSPAN_EINVAL,
                           "two keys are named '%.60s'; rename one", key);
    if (json_object_size(row) == INPUTS_MAX_COLUMNS)
        return feed_refuse(cursor->feed, cursor->line, cursor->error, INSPAN_ELIMIT,
                           "more keys than the limit of %d", INPUTS_MAX_COLUMNS);
    must(json_object_set_nocheck(row, key, value) == 0 ? row : NULL);
    return 0;
}

static int parse_member(struct cursor *cursor, json_t *row)
{
    json_t *key = NULL;
    json_t *value = NULL;
    skip_blanks(cursor);
    int status = *cursor->at == '"' ? parse_value(cursor, &key)
                                    : refuse(cursor, "expected a key in double quotes");
    if (status == 0)
        status = skip(cursor, ':') ? parse_value(cursor, &value) : refuse(cursor, "expected ':'");
    if (status == 0)
        status = add_member(cursor, row, json_string_value(key), value);
    json_decref(key);
    json_decref(value);
    return status;
}

static int parse_object(struct cursor *cursor, json_t *row)
{
    if (!skip(cursor, '{'))
        return refuse(cursor, *cursor->at == '[' ? "an array (jq -c '.[]' gives its objects)"
                                                 : "expected '{'");
    if (!skip(cursor, '}')) {
        do {
            const int status = parse_member(cursor, row);
            if (status != 0)
                return status;
        } while (skip(cursor, ','));
        if (!skip(cursor, '}'))
            return refuse(cursor, "expected ',' or '}'");
    }
    skip_blanks(cursor);
    return cursor->at == cursor->end ? 0 : refuse(cursor, "text follows the object");
}

static int read_row(struct feed *feed, json_t *row, struct place *place, inspan_error *error)
{
    struct line line;
    int status;
    do
        status = feed_next(feed, &line, error);
    while (status == INPUTS_READY && line_is_blank(&line));
    if (status != INPUTS_READY)
        return status;
    *place = line.place;
    struct cursor cursor = {feed,      place->number,         line.text,
                            line.text, line.text + line.size, error};
    return parse_object(&cursor, row);
}

static int jsonl_start(struct source *source, struct cells *names, inspan_error *error)
{
    struct jsonl *table = (struct jsonl *)source;
    struct place place;
    const int status = read_row(table->feed, table->first, &place, error);
    if (status != INPUTS_READY)
        return status;
    for (void *at = json_object_iter(table->first); at;
         at = json_object_iter_next(table->first, at))
        cells_add_text(names, json_object_iter_key(at));
    source->title_line = source->header_line = place.number;
    feed_return(table->feed, place);
    return INPUTS_READY;
}

static const char *key_missing_from(json_t *object, json_t *other)
{
    for (void *at = json_object_iter(other); at; at = json_object_iter_next(other, at))
        if (!json_object_get(object, json_object_iter_key(at)))
            return json_object_iter_key(at);
    return NULL;
}

static int take_values(const struct jsonl *table, json_t *row, size_t line, struct cells *values,
                       inspan_error *error)
{
    const char *missing = key_missing_from(row, table->first);
    const char *key = missing ? missing : key_missing_from(table->first, row);
    if (key)
        return feed_refuse(
            table->feed, line, error, INSPAN_EINVAL,
            "the key '%.60s' is %s line %zu; give every row the same keys, with null "
            "for no value",
            key, missing ? "not here, but is on" : "here, but not on", table->source.header_line);
    for (void *at = json_object_iter(table->first); at;
         at = json_object_iter_next(table->first, at))
        cells_add_text(values, json_string_value(json_object_get(row, json_object_iter_key(at))));
    return INPUTS_READY;
}

static int jsonl_next(struct source *source, struct cells *values, inspan_error *error)
{
    const struct jsonl *table = (struct jsonl *)source;
    json_t *row = must(json_object());
    struct place place;
    int status = read_row(table->feed, row, &place, error);
    if (status == INPUTS_READY)
        status = take_values(table, row, place.number, values, error);
    json_decref(row);
    return status;
}

static void jsonl_destroy(struct source *source)
{
    json_decref(((struct jsonl *)source)->first);
    free(source);
}

struct source *jsonl_create(struct feed *feed)
{
    struct jsonl *table = must_alloc(1, sizeof *table);
    *table = (struct jsonl){{jsonl_start, jsonl_next, jsonl_destroy}, feed, must(json_object())};
    return &table->source;
}
