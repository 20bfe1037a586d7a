#include "proto/command/syntax.h"

#include <ctype.h>
#include <string.h>

#define MOST_DEPTH 100   /* of nested constructs */
#define MOST_DOCUMENTS 8 /* here-documents that begin on one line */
#define END (-1)
#define HOLE 0

struct reader {
    struct hole *next_hole;
    struct patterns *mentions;
    int depth;
};

/* The script, the body of a here-document, or what is between backquotes. */
struct text {
    struct reader *reader;
    const char *start, *at, *end;
    bool fragile; /* for all of its holes */
};

struct word {
    struct pattern plain; /* less its quotes */
    bool quoted, expands;
    bool starts_command;
    const char *unsafe; /* where it is, if no hole can be in it */
};

struct document {
    struct word delimiter;
    bool strips_tabs;
};

/* A list of commands, up to the end or to its closing parenthesis. */
struct list {
    bool in_command; /* the name of a command has been read */
    int open_cases;
    struct document documents[MOST_DOCUMENTS];
    size_t document_count;
};

static void read_list(struct text *text, bool nested);
static void read_unsafe(struct text *text, int open, int close, const char *place);

static int peek(const struct text *text, size_t ahead)
{
    return ahead < (size_t)(text->end - text->at) ? (unsigned char)text->at[ahead] : END;
}

static bool is_one_of(int c, const char *set)
{
    return c > 0 && strchr(set, c);
}

static bool take(struct text *text, const char *token)
{
    const size_t size = strlen(token);
    if (size > (size_t)(text->end - text->at) || memcmp(text->at, token, size) != 0)
        return false;
    text->at += size;
    return true;
}

static bool follows_variable(const struct text *text)
{
    const char *at = text->at;
    while (at > text->start && (isalnum((unsigned char)at[-1]) || at[-1] == '_'))
        at--;
    return at > text->start && at[-1] == '$';
}

/* Takes one character, or a hole, which is unsafe if `place` says so. `word` may be NULL. */
static void step(struct text *text, struct word *word, enum quoting quoting, const char *place)
{
    if (peek(text, 0) == HOLE) {
        struct hole *hole = text->reader->next_hole++;
        hole->place = place || !word ? place : word->unsafe;
        hole->quoting = hole->place ? QUOTING_UNSAFE : quoting;
        hole->starts_command = word && word->starts_command;
        hole->fragile = text->fragile || follows_variable(text) || is_one_of(peek(text, 1), "<>");
        if (word)
            pattern_add_hole(&word->plain, *hole);
    } else if (word && peek(text, 0) != END) {
        string_add(&word->plain.text, text->at, 1);
    }
    text->at += peek(text, 0) != END;
}

static void read_until(struct text *text, int close, struct word *word, enum quoting quoting,
                       const char *place)
{
    while (peek(text, 0) != END && peek(text, 0) != close)
        step(text, word, quoting, place);
}

static void read_escape(struct text *text, struct word *word)
{
    text->at++;
    if (!take(text, "\n"))
        step(text, word, QUOTING_UNSAFE, "after a backslash");
}

static bool ends_in_escape(const struct string *text)
{
    bool odd = false;
    for (size_t i = text->size; i > 0 && text->data[i - 1] == '\\'; i--)
        odd = !odd;
    return odd;
}

/* The shell takes one level of backslashes out, and then reads what is left as a script. */
static void read_backquotes(struct text *text, bool in_double)
{
    struct string body = {0};
    string_add(&body, "", 0);
    for (text->at++; peek(text, 0) != END && peek(text, 0) != '`'; text->at++) {
        if (peek(text, 0) == '\\' && is_one_of(peek(text, 1), in_double ? "$`\\\"" : "$`\\"))
            text->at++;
        else if (peek(text, 0) == '\\' && peek(text, 1) == HOLE && ends_in_escape(&body))
            continue; /* it may take the reference's quote, so the hole must stay escaped */
        string_add(&body, text->at, 1);
    }
    take(text, "`");
    read_list(&(struct text){text->reader, body.data, body.data, body.data + body.size, true},
              false);
    string_fini(&body);
}

/* Reads what starts with `$` or a backquote. False if neither is next. */
static bool read_expansion(struct text *text, struct word *word, bool in_double)
{
    if (!is_one_of(peek(text, 0), "$`"))
        return false;
    if (word)
        word->expands = true;
    if (peek(text, 0) == '`')
        read_backquotes(text, in_double);
    else if (peek(text, 1) == '(' && peek(text, 2) == '(' && take(text, "$("))
        read_unsafe(text, '(', ')', "inside arithmetic");
    else if (take(text, "$("))
        read_list(text, true);
    else if (take(text, "$["))
        read_unsafe(text, '[', ']', "inside arithmetic");
    else if (take(text, "${"))
        read_unsafe(text, in_double ? '"' : '\'', '}', "inside ${...}");
    else if (!take(text, "$$"))
        text->at++;
    return true;
}

/* Between double quotes, or in a here-document. */
static void read_expanding(struct text *text, struct word *word, enum quoting quoting)
{
    const bool in_double = quoting == QUOTING_DOUBLE;
    while (peek(text, 0) != END && !(in_double && take(text, "\""))) {
        if (peek(text, 0) == '\\' &&
            (peek(text, 1) == HOLE || is_one_of(peek(text, 1), "$`\\\"\n")))
            read_escape(text, word);
        else if (!read_expansion(text, word, in_double))
            step(text, word, quoting, NULL);
    }
}

/* $'...' has escapes in some shells and not in others. */
static void read_dollar_quotes(struct text *text, struct word *word)
{
    word->expands = true;
    while (peek(text, 0) != END && !take(text, "'")) {
        take(text, "\\");
        step(text, word, QUOTING_UNSAFE, "inside $'...'");
    }
}

/* Reads a character with what it quotes or opens. */
static void read_part(struct text *text, struct word *word)
{
    word->quoted |= is_one_of(peek(text, 0), "'\"\\");
    if (take(text, "'")) {
        read_until(text, '\'', word, QUOTING_SINGLE, NULL);
        take(text, "'");
    } else if (take(text, "\"")) {
        read_expanding(text, word, QUOTING_DOUBLE);
    } else if (take(text, "$'")) {
        read_dollar_quotes(text, word);
    } else if (peek(text, 0) == '\\') {
        read_escape(text, word);
    } else if (!read_expansion(text, word, false)) {
        step(text, word, QUOTING_NONE, NULL);
    }
}

/* Bounds the recursion. Past the bound it takes all the rest, and returns false. */
static bool descend(struct text *text)
{
    if (text->reader->depth == MOST_DEPTH) {
        read_until(text, END, NULL, QUOTING_UNSAFE, "nested so deeply");
        return false;
    }
    text->reader->depth++;
    return true;
}

/* Reads up to the `close` that matches. Brackets nest if `open` is one; if it is a double quote,
 * this stands between such, where an apostrophe quotes nothing. */
static void read_unsafe(struct text *text, int open, int close, const char *place)
{
    if (!descend(text))
        return;
    struct word word = {.unsafe = place};
    for (int level = 1; level > 0 && peek(text, 0) != END;) {
        const int c = peek(text, 0);
        level += (c == open && is_one_of(c, "([")) - (c == close);
        if (c == '\'' && open == '"')
            text->at++;
        else
            read_part(text, &word);
    }
    pattern_fini(&word.plain);
    text->reader->depth--;
}

static void read_word(struct text *text, struct word *word)
{
    string_add(&word->plain.text, "", 0);
    while (is_one_of(peek(text, 0), " \t"))
        text->at++;
    while (peek(text, 0) != END && !is_one_of(peek(text, 0), " \t\n;&|<>()"))
        read_part(text, word);
}

static void read_document(struct text *text, const struct document *document)
{
    const struct string *delimiter = &document->delimiter.plain.text;
    struct text body = {text->reader, text->at, text->at, text->end, true};
    while (peek(text, 0) != END) {
        const char *line = text->at;
        while (document->strips_tabs && take(text, "\t"))
            continue;
        const char *newline = memchr(text->at, '\n', (size_t)(text->end - text->at));
        const size_t size = (size_t)((newline ? newline : text->end) - text->at);
        const bool last = size == delimiter->size && memcmp(text->at, delimiter->data, size) == 0;
        text->at += size + (newline != NULL);
        if (last && !document->delimiter.plain.count) {
            body.end = line;
            break;
        }
    }
    if (document->delimiter.quoted)
        read_until(&body, END, NULL, QUOTING_UNSAFE, "inside a quoted here-document");
    else
        read_expanding(&body, NULL, QUOTING_DOCUMENT);
}

static void read_documents(struct text *text, struct list *list, bool follow)
{
    for (size_t i = 0; i < list->document_count; i++) {
        if (follow)
            read_document(text, &list->documents[i]);
        pattern_fini(&list->documents[i].delimiter.plain);
    }
    list->document_count = 0;
}

static void open_document(struct text *text, struct list *list)
{
    if (list->document_count == MOST_DOCUMENTS) {
        read_until(text, END, NULL, QUOTING_UNSAFE, "after so many here-documents");
        return;
    }
    struct document *document = &list->documents[list->document_count++];
    *document = (struct document){.delimiter.unsafe = "in the name of a here-document",
                                  .strips_tabs = take(text, "-")};
    read_word(text, &document->delimiter);
}

/* Takes the word's memory over. */
static void mention(struct text *text, struct word *word, bool wanted)
{
    if (wanted && !word->expands && word->plain.text.size)
        *patterns_grow(text->reader->mentions) = word->plain;
    else
        pattern_fini(&word->plain);
}

/* A file that every package writes to is a log, and says nothing about any one of them. */
static void read_redirection(struct text *text)
{
    const bool writes = *text->at++ == '>';
    text->at += is_one_of(peek(text, 0), "&>|");
    struct word word = {0};
    read_word(text, &word);
    mention(text, &word, !writes || word.plain.count);
}

static bool is_keyword(const struct word *word, const char *keywords)
{
    const struct string *name = &word->plain.text;
    if (word->quoted || word->expands || word->plain.count)
        return false;
    for (const char *at = keywords; *at; at += strcspn(at, " ") + 1)
        if (strncmp(at, name->data, name->size) == 0 && at[name->size] == ' ')
            return true;
    return false;
}

static bool is_assignment(const char *text)
{
    const char *at = text;
    while (isalnum((unsigned char)*at) || *at == '_')
        at++;
    return at > text && *at == '=';
}

static void read_argument(struct text *text, struct list *list)
{
    struct word word = {.starts_command = !list->in_command};
    read_word(text, &word);
    const char *plain = word.plain.text.data;
    const bool descriptor =
        is_one_of(peek(text, 0), "<>") && strspn(plain, "0123456789") == word.plain.text.size;
    if (word.starts_command && !descriptor) {
        list->open_cases += is_keyword(&word, "case ") - is_keyword(&word, "esac ");
        list->in_command =
            !is_assignment(plain) && !is_keyword(&word, "! { if then elif else while until do ");
    }
    /* A bare name is looked for on PATH. */
    const bool on_path = word.starts_command && !word.plain.count && !strchr(plain, '/');
    mention(text, &word, !descriptor && !on_path);
}

/* False at the parenthesis that closes the list. */
static bool read_operator(struct text *text, struct list *list, bool nested)
{
    const char c = *text->at++;
    list->in_command = false;
    if (c == '\n')
        read_documents(text, list, true);
    else if (c == '(' && peek(text, 0) == '(')
        read_unsafe(text, '(', ')', "inside ((...)), which is arithmetic to some shells");
    else if (c == '(')
        read_list(text, true);
    return c != ')' || !nested || list->open_cases > 0;
}

static void read_list(struct text *text, bool nested)
{
    if (!descend(text))
        return;
    struct list list = {0};
    for (bool open = true; open && peek(text, 0) != END;) {
        const int c = peek(text, 0);
        if (take(text, " ") || take(text, "\t") || take(text, "\\\n") || take(text, "<<<"))
            continue;
        if (take(text, "<<"))
            open_document(text, &list);
        else if (is_one_of(c, "<>"))
            read_redirection(text);
        else if (is_one_of(c, "\n;&|()"))
            open = read_operator(text, &list, nested);
        else if (c == '#')
            read_until(text, '\n', NULL, QUOTING_COMMENT, NULL);
        else
            read_argument(text, &list);
    }
    read_documents(text, &list, false);
    text->reader->depth--;
}

void syntax_read(struct pattern *script, struct patterns *mentions)
{
    struct reader reader = {script->holes, mentions};
    const char *start = script->text.data;
    read_list(&(struct text){&reader, start, start, start + script->text.size}, false);
}
