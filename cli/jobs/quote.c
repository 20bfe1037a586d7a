#include "cli/jobs/quote.h"

#include "common/util.h"

#include <stdio.h>
#include <string.h>

#define LONGEST_CHARACTER 4
#define LONGEST_NUMBER 400
#define DIGITS "0123456789"

/* 0 if the bytes at `at` are no character. A NUL follows the last of them. */
static size_t character_length(const unsigned char *at)
{
    if (at[0] < 0x80)
        return 1;
    const unsigned char least = at[0] == 0xe0 ? 0xa0 : at[0] == 0xf0 ? 0x90 : 0x80;
    const unsigned char most = at[0] == 0xed ? 0x9f : at[0] == 0xf4 ? 0x8f : 0xbf;
    if (at[0] < 0xc2 || at[0] > 0xf4 || at[1] < least || at[1] > most)
        return 0;
    const size_t length = at[0] < 0xe0 ? 2 : at[0] < 0xf0 ? 3 : 4;
    for (size_t i = 2; i < length; i++)
        if ((at[i] & 0xc0) != 0x80)
            return 0;
    return length;
}

static bool is_ordinary(const unsigned char *at, size_t length, enum format format)
{
    if (length != 1)
        return length > 0 && !(at[0] == 0xc2 && at[1] < 0xa0);
    if (format == FORMAT_CSV && (*at == '\n' || *at == '\r' || *at == '\t' || *at == '\\'))
        return true;
    return *at >= ' ' && *at != 0x7f && *at != '"' && *at != '\\';
}

static void escape(const struct quote *quote, const unsigned char *at, size_t length)
{
    static const char special[] = "\"\\\n\r\t", letters[] = "\"\\nrt";
    const char *known = *at ? strchr(special, *at) : NULL;
    char text[16];
    if (quote->format == FORMAT_JSON && known)
        snprintf(text, sizeof text, "\\%c", letters[known - special]);
    else if (quote->format == FORMAT_JSON)
        snprintf(text, sizeof text, "\\u%04x", length ? at[length - 1] : 0xdc00U + *at);
    else if (*at == '"')
        snprintf(text, sizeof text, "\"\"");
    else
        snprintf(text, sizeof text, length == 2 ? "\\x%02x\\x%02x" : "\\x%02x", at[0], at[1]);
    string_add_text(quote->out, text);
}

/* Converts the characters that start before `end`, and keeps the rest. */
static void convert(struct quote *quote, size_t end)
{
    struct string *held = &quote->held;
    const unsigned char *bytes = (const unsigned char *)held->data;
    size_t at = 0, copied = 0;
    while (at < end) {
        const size_t length = character_length(bytes + at), next = at + MAX(length, 1);
        if (!is_ordinary(bytes + at, length, quote->format)) {
            string_add(quote->out, bytes + copied, at - copied);
            escape(quote, bytes + at, length);
            copied = next;
        }
        at = next;
    }
    string_add(quote->out, bytes + copied, at - copied);
    held->size -= at;
    memmove(held->data, held->data + at, held->size + 1);
}

/* As in -1.5e-3, up to `end`. */
static bool is_signed_number(const char *at, const char *end)
{
    if (*at != '-' && *at != '+')
        return false;
    const size_t length = strspn(++at, DIGITS ".");
    at += length;
    if (length && (*at == 'e' || *at == 'E')) {
        at += 1 + (at[1] == '-' || at[1] == '+');
        at += strspn(at, DIGITS);
    }
    return length && at == end;
}

/* Some spreadsheets skip white space first. */
static void guard_formula(struct quote *quote, bool whole)
{
    const char *text = quote->held.data, *end = text + quote->held.size;
    const char *first = text + strspn(text, " \t\r\n");
    const bool suspect = first == end ? !whole : *first && strchr("=+-@", *first);
    if (suspect && !(whole && is_signed_number(first, end)))
        string_add_text(quote->out, "'");
}

static void release(struct quote *quote, bool whole)
{
    if (quote->format == FORMAT_CSV && !quote->begun)
        guard_formula(quote, whole);
    quote->begun = true;
    convert(quote, quote->held.size - (whole ? 0 : LONGEST_CHARACTER));
}

void quote_begin(struct quote *quote, enum format format, bool trims, struct string *out)
{
    *quote = (struct quote){format, out, trims};
    string_add_text(out, "\"");
}

void quote_add(struct quote *quote, struct bytes bytes)
{
    string_add(&quote->held, bytes.data, bytes.size);
    if (quote->held.size > LONGEST_NUMBER)
        release(quote, false);
}

void quote_end(struct quote *quote)
{
    struct string *held = &quote->held;
    if (quote->trims && held->size && held->data[held->size - 1] == '\n')
        held->data[--held->size] = '\0';
    if (held->size)
        release(quote, true);
    string_add_text(quote->out, "\"");
    string_fini(held);
}

void quote_text(enum format format, const char *text, struct string *out)
{
    struct quote quote;
    quote_begin(&quote, format, false, out);
    quote_add(&quote, (struct bytes){text, strlen(text)});
    quote_end(&quote);
}
