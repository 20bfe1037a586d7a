#include "common/settings.h"

#include "common/error.h"
#include "common/smallfile.h"
#include "common/text.h"
#include "common/util.h"

#include <ctype.h>
#include <errno.h>
#include <net/if.h>
#include <pwd.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SITE_FILE "/etc/inspan.conf"
#define FILE_BYTES (64 * KIB)
#define BLANKS " \t"
#define BYTE_ORDER_MARK "\xEF\xBB\xBF"
#define NAME_LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"

/* Moves `text` past a number from 1 to `most`; gives 0 if there is none. */
static unsigned read_number(const char **text, unsigned long most)
{
    char *end;
    if (!isdigit((unsigned char)**text))
        return 0;
    const unsigned long number = strtoul(*text, &end, 10);
    *text = end;
    return number <= most ? (unsigned)number : 0;
}

bool settings_parse_ports(const char *text, unsigned *first, unsigned *last)
{
    *first = *last = read_number(&text, UINT16_MAX);
    if (*text == '-') {
        text++;
        *last = read_number(&text, UINT16_MAX);
    }
    return !*text && *first && *first <= *last;
}

static bool is_ports(const char *text)
{
    unsigned first, last;
    return settings_parse_ports(text, &first, &last);
}

static bool is_count(const char *text)
{
    return read_number(&text, INT_MAX) && !*text;
}

static bool is_launcher(const char *text)
{
    return !strcmp(text, "auto") || !strcmp(text, "mpirun") || !strcmp(text, "srun") ||
           !strcmp(text, "none");
}

static bool is_interface(const char *text)
{
    return strlen(text) < IF_NAMESIZE && !text[strspn(text, NAME_LETTERS ".:-")];
}

/* Each quote is closed, as popt reads them. */
static bool is_words(const char *text)
{
    char open = '\0';
    for (; *text; text++) {
        if (strchr("'\"", *text) && (!open || open == *text))
            open = (char)(open ? '\0' : *text);
        else if (*text == '\\' && !*++text)
            return false;
    }
    return !open;
}

static const struct key {
    const char *name, *variable;
    bool (*accepts)(const char *text); /* NULL for a path */
    const char *takes;
} keys[SETTING_COUNT] = {
    [SETTING_LAUNCHER] = {"launcher", "INSPAN_LAUNCHER", is_launcher, "auto, mpirun, srun or none"},
    [SETTING_MPIRUN] = {"mpirun", "INSPAN_MPIRUN"},
    [SETTING_MPIRUN_OPTIONS] = {"mpirun_options", "INSPAN_MPIRUN_OPTIONS", is_words,
                                "words whose quotes are closed"},
    [SETTING_SRUN] = {"srun", "INSPAN_SRUN"},
    [SETTING_SRUN_OPTIONS] = {"srun_options", "INSPAN_SRUN_OPTIONS", is_words,
                              "words whose quotes are closed"},
    [SETTING_ROOT] = {"root", "INSPAN_ROOT"},
    [SETTING_TMPDIR] = {"tmpdir", "INSPAN_TMPDIR"},
    [SETTING_PORTS] = {"ports", "INSPAN_PORTS", is_ports, "a port, or a range such as 7000-7099"},
    [SETTING_INTERFACE] = {"interface", "INSPAN_INTERFACE", is_interface,
                           "the name of one network interface, such as ib0"},
    [SETTING_MAX_RANKS] = {"max_ranks", "INSPAN_MAX_RANKS", is_count, "a number from 1"},
    [SETTING_MAX_LOCAL_CPUS] = {"max_local_cpus", "INSPAN_MAX_LOCAL_CPUS", is_count,
                                "a number from 1"},
    [SETTING_MAX_ALLOCATIONS] = {"max_allocations", "INSPAN_MAX_ALLOCATIONS", is_count,
                                 "a number from 1"},
};

struct shown {
    char text[128];
};

static struct shown show(const char *text)
{
    struct shown shown;
    text_printable(shown.text, sizeof shown.text, text);
    return shown;
}

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

/* Daemons and cron have no USER, and may have no HOME. */
static const char *look_up(const char *name, char room[PATH_MAX])
{
    const char *value = variable(name);
    struct passwd entry, *user = NULL;
    if (value || getpwuid_r(geteuid(), &entry, room, PATH_MAX, &user) != 0 || !user)
        return value;
    if (strcmp(name, "HOME") == 0)
        return user->pw_dir;
    return strcmp(name, "USER") == 0 ? user->pw_name : NULL;
}

/* Moves `text` past "~", "$NAME" or "${NAME}". */
static bool read_reference(const char **text, char name[64])
{
    if (*(*text)++ == '~')
        return snprintf(name, 64, "HOME") && **text == '/';
    const bool braced = **text == '{';
    const size_t length = strspn(*text += braced, NAME_LETTERS);
    snprintf(name, 64, "%.*s", (int)length, *text);
    *text += length;
    return length > 0 && (!braced || *(*text)++ == '}');
}

static int expand_path(const char *text, char path[PATH_MAX], inspan_error *error)
{
    size_t used = 0;
    for (const char *at = text; *at && used < PATH_MAX;) {
        char name[64], room[PATH_MAX];
        if (*at != '$' && (*at != '~' || at != text)) {
            path[used++] = *at++;
            continue;
        }
        if (!read_reference(&at, name))
            return error_set(error, INSPAN_EINVAL, "a path may use ~/, $NAME and ${NAME}, not '%s'",
                             show(text).text);
        const char *value = look_up(name, room);
        if (!value)
            return error_set(error, INSPAN_EINVAL, "$%s is not set", name);
        used += (size_t)snprintf(path + used, PATH_MAX - used, "%s", value);
    }
    if (used >= PATH_MAX)
        return error_set(error, INSPAN_EINVAL, "the path is too long");
    path[used] = '\0';
    if (*path != '/')
        return error_set(error, INSPAN_EINVAL, "'%s' is not an absolute path", show(path).text);
    return 0;
}

static int check(const struct key *key, const char *name, const char *value, inspan_error *error)
{
    if (!key->accepts || key->accepts(value))
        return 0;
    return error_set(error, INSPAN_EINVAL, "%s takes %s, not '%s'", name, key->takes,
                     show(value).text);
}

static char *trim(char *text)
{
    text += strspn(text, BLANKS);
    for (size_t length = strlen(text); length > 0 && strchr(BLANKS "\r", text[length - 1]);)
        text[--length] = '\0';
    return text;
}

static void cut_comment(char *line)
{
    for (char *at = line; *at; at++)
        if (*at == '#' && (at == line || strchr(BLANKS, at[-1]))) {
            *at = '\0';
            return;
        }
}

static char *unquote(char *text)
{
    const size_t length = strlen(text);
    if (length < 2 || !strchr("'\"", *text) || strchr(text + 1, *text) != text + length - 1)
        return text;
    text[length - 1] = '\0';
    return text + 1;
}

/* One file. Sources are read from the last to the first, and a key that has been `decided` is only
 * checked: a site's path may use a variable that a user who replaces the path does not have. */
struct reading {
    struct settings *settings;
    bool *decided;
    bool seen[SETTING_COUNT];
};

static int decide(struct reading *reading, size_t key, const char *value, inspan_error *error)
{
    reading->decided[key] = true;
    if (*value && !(reading->settings->values[key] = strdup(value)))
        return error_no_memory(error);
    return 0;
}

static int read_value(struct reading *reading, size_t key, const char *value, inspan_error *error)
{
    char path[PATH_MAX];
    int code = *value ? check(&keys[key], keys[key].name, value, error) : 0;
    if (code || reading->decided[key])
        return code;
    const bool is_path = *value && !keys[key].accepts;
    code = is_path ? expand_path(value, path, error) : 0;
    return code ? code : decide(reading, key, is_path ? path : value, error);
}

static int read_line(struct reading *reading, char *line, inspan_error *error)
{
    cut_comment(line);
    const char *name = trim(strsep(&line, "="));
    if (!line && !*name)
        return 0;
    if (!line || strchr(trim(line), '\r'))
        return error_set(error, INSPAN_EINVAL, "expected one 'key = value' a line, not '%s'",
                         show(name).text);
    size_t key = 0;
    while (key < SETTING_COUNT && strcmp(name, keys[key].name) != 0)
        key++;
    if (key == SETTING_COUNT)
        return error_set(error, INSPAN_EINVAL, "unknown key '%s'", show(name).text);
    if (reading->seen[key])
        return error_set(error, INSPAN_EINVAL, "%s is set twice", name);
    reading->seen[key] = true;
    return read_value(reading, key, unquote(trim(line)), error);
}

static int read_text(struct reading *reading, const char *path, char *text, size_t length,
                     inspan_error *error)
{
    /* Were only comments' lines to end in CR, the whole file would pass for one comment. */
    if (strlen(text) < length || length == FILE_BYTES - 1 ||
        (strchr(text, '\r') && !strchr(text, '\n')))
        return error_set(error, INSPAN_EINVAL, "%s is not a short file of UTF-8 lines", path);
    if (strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
        text += strlen(BYTE_ORDER_MARK);
    for (unsigned number = 1; text; number++) {
        inspan_error cause;
        if (read_line(reading, strsep(&text, "\n"), &cause))
            return error_set(error, cause.code, "%s:%u: %s", path, number, cause.message);
    }
    return 0;
}

static int read_file(struct reading reading, const char *path, bool required, inspan_error *error)
{
    char *text = malloc(FILE_BYTES);
    if (!text)
        return error_no_memory(error);
    const ssize_t length = smallfile_read(path, text, FILE_BYTES);
    int code = 0;
    if (length >= 0)
        code = read_text(&reading, path, text, (size_t)length, error);
    else if (required || access(path, F_OK) == 0)
        code = error_set(error, INSPAN_EINVAL, "cannot read %s: %s", path, strerror(errno));
    free(text);
    return code;
}

static int read_environment(struct reading *reading, inspan_error *error)
{
    int code = 0;
    for (size_t key = 0; key < SETTING_COUNT && !code; key++) {
        const char *value = variable(keys[key].variable);
        if (value && (code = check(&keys[key], keys[key].variable, value, error)) == 0)
            code = decide(reading, key, value, error);
    }
    return code;
}

int settings_read(struct settings *settings, inspan_error *error)
{
    *settings = (struct settings){0};
    bool decided[SETTING_COUNT] = {0};
    struct reading reading = {settings, decided};
    int code = read_environment(&reading, error);
    char path[PATH_MAX];
    const char *user =
        variable("XDG_CONFIG_HOME") ? "$XDG_CONFIG_HOME/inspan.conf" : "~/.config/inspan.conf";
    if (!code && expand_path(user, path, NULL) == 0)
        code = read_file(reading, path, false, error);
    const char *site = variable("INSPAN_CONF");
    return code ? code : read_file(reading, site ? site : SITE_FILE, site != NULL, error);
}

void settings_fini(struct settings *settings)
{
    for (size_t key = 0; key < SETTING_COUNT; key++)
        free(settings->values[key]);
    *settings = (struct settings){0};
}

unsigned settings_cap(const struct settings *settings, enum setting key)
{
    const char *text = settings->values[key];
    return text ? read_number(&text, INT_MAX) : UINT_MAX;
}
