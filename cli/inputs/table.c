/* Telling a table's format from its first bytes and its name. */
#include "cli/inputs/source.h"

#include "common/util.h"

#include <string.h>

#define UTF16 "the file is UTF-16; save it as UTF-8"
#define WORKBOOK "the file is a workbook or an archive; save the sheet as CSV"
#define COMPRESSED "the file is compressed; unpack it into a pipe, and pass --table -"

static const char *binary_format(const char *start)
{
    static const char *const formats[][2] = {
        {"\xff\xfe", UTF16},      {"\xfe\xff", UTF16},
        {"PK\x03\x04", WORKBOOK}, {"\xd0\xcf\x11\xe0", WORKBOOK},
        {"\x1f\x8b", COMPRESSED}, {"\x28\xb5\x2f\xfd", COMPRESSED},
        {"\3757zXZ", COMPRESSED},
    };
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        if (strncmp(start, formats[i][0], strlen(formats[i][0])) == 0)
            return formats[i][1];
    return NULL;
}

/* JSON of other shapes counts too, so that it is refused as that. A header may well start with
 * "{name}" or "[mm]". */
static bool is_json(const struct line *line)
{
    const char *bracket = line->text + strspn(line->text, " \t");
    if (*bracket != '{' && *bracket != '[')
        return false;
    const char *next = bracket + 1 + strspn(bracket + 1, " \t");
    return next == line->text + line->size || strchr("\"'{}[", *next);
}

int table_detect(struct feed *feed, const struct hints *hints, struct source **source,
                 inspan_error *error)
{
    struct line line;
    int status;
    do {
        status = feed_next(feed, &line, error);
        const char *format = feed->base == 0 ? binary_format(feed->data) : NULL;
        if (format)
            return feed_refuse(feed, 1, error, INSPAN_EINVAL, "%s", format);
    } while (status == INPUTS_READY && line_is_blank(&line));
    if (status != INPUTS_READY)
        return status;
    feed_return(feed, line.place);
    const bool json =
        is_json(&line) || feed_has_extension(feed, "jsonl") || feed_has_extension(feed, "ndjson");
    *source = json ? jsonl_create(feed) : delimited_create(feed, hints);
    return INPUTS_READY;
}
