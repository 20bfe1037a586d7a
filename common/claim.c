/* A claim is the file WHAT.claim.NUMBER, which holds "held " or "lost ", its owner and a token.
 *
 * A taker looks, finds no live claim, and links the next number: of those that saw the same, one
 * succeeds. But what it saw may be long out of date, since numbers start again after a release.
 * So it looks once more, and withdraws unless its claim is the highest and the only live one. Of
 * two claims that exist together the later taker sees the earlier, so both cannot stand.
 *
 * A name must not be unlinked after it has come to mean another claim. So a file is removed only
 * by its owner, or by the holder once that owner is gone. Taking over by force removes nothing: it
 * marks the file as lost through the descriptor that it was read from. */
#include "common/claim.h"

#include "common/clock.h"
#include "common/error.h"
#include "common/owner.h"
#include "common/smallfile.h"
#include "common/util.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define HELD "held "
#define LOST "lost "
#define MARK_BYTES (sizeof HELD - 1)
#define RECORD_BYTES (OWNER_TEXT_BYTES + 32)
#define MOST_TRIES 200
#define TRY_AGAIN 1

struct claim {
    char path[PATH_MAX];
    char record[RECORD_BYTES];
    bool displaced;
};

/* One look at all claims of a directory. */
struct survey {
    const char *directory;
    const char *what;
    uint64_t own; /* the number to pass over, or 0 */
    bool revoke;  /* mark live claims as lost */
    bool sweep;   /* remove those whose owners are gone */

    uint64_t highest;
    unsigned gone;
    bool live, revoked;
    struct owner owner; /* of a live claim */
};

/* The number in the name of a claim, or 0 for any other name. */
static uint64_t number_of(const char *name, const char *what)
{
    static const char infix[] = ".claim.";
    const size_t length = strlen(what);
    if (strncmp(name, what, length) != 0 || strncmp(name + length, infix, strlen(infix)) != 0)
        return 0;
    const char *digits = name + length + strlen(infix);
    char *end;
    const uint64_t number = strtoull(digits, &end, 10);
    return isdigit((unsigned char)*digits) && !*end && number < INT64_MAX ? number : 0;
}

static bool vanished(void)
{
    return errno == ENOENT || errno == ESTALE;
}

/* A record is whole before it gets its name, so a blank one means that its host lost power. */
static bool is_abandoned(const char *record, struct owner *owner)
{
    if (strlen(record) > MARK_BYTES && owner_parse(record + MARK_BYTES, owner))
        return owner_is_gone(owner);
    *owner = (struct owner){.host = "an unknown host", .pid = "?"};
    return !*record;
}

/* An owner may release its claim and end, and another take the name, while it is being judged. */
static void remove_if_unchanged(const char *path, const char *record)
{
    char now[RECORD_BYTES] = "";
    if (smallfile_read(path, now, sizeof now) >= 0 &&
        (*record ? strcmp(now + MARK_BYTES, record + MARK_BYTES) == 0 : !*now))
        unlink(path);
}

static int judge(struct survey *survey, const char *path, int fd)
{
    char record[RECORD_BYTES] = "";
    if (smallfile_read_fd(fd, record, sizeof record) < 0)
        return -1;
    struct owner owner;
    if (is_abandoned(record, &owner)) {
        survey->gone++;
        if (survey->sweep)
            remove_if_unchanged(path, record);
        return 0;
    }
    if (strncmp(record, LOST, MARK_BYTES) == 0)
        return 0;
    survey->revoked = survey->revoke;
    if (survey->revoke)
        return pwrite(fd, LOST, MARK_BYTES, 0) < 0 ? -1 : fsync(fd);
    survey->live = true;
    survey->owner = owner;
    return 0;
}

static int visit(struct survey *survey, const char *name, inspan_error *error)
{
    const uint64_t number = number_of(name, survey->what);
    if (number == 0 || number == survey->own)
        return 0;
    survey->highest = MAX(survey->highest, number);
    char path[PATH_MAX];
    const int fd = smallfile_path(path, survey->directory, name) == 0
                       ? open(path, (survey->revoke ? O_RDWR : O_RDONLY) | O_CLOEXEC)
                       : -1;
    int code = 0;
    if ((fd < 0 || judge(survey, path, fd) != 0) && !vanished())
        code = error_system(error, "cannot check the claim %s", path);
    if (fd >= 0)
        close(fd);
    return code;
}

static int look(struct survey *survey, inspan_error *error)
{
    DIR *listing = opendir(survey->directory);
    int code = 0;
    for (const struct dirent *entry; listing && !code && (errno = 0, entry = readdir(listing));)
        code = visit(survey, entry->d_name, error);
    if (!code && (!listing || errno))
        code = error_system(error, "cannot list %s", survey->directory);
    if (listing)
        closedir(listing);
    return code;
}

static int publish(struct claim *claim, const struct survey *seen, inspan_error *error)
{
    char name[NAME_MAX + 1];
    snprintf(name, sizeof name, "%s.claim.%" PRIu64, seen->what, seen->highest + 1);
    if (smallfile_path(claim->path, seen->directory, name) == 0 &&
        smallfile_publish(claim->path, claim->record, strlen(claim->record), false) == 0)
        return 0;
    if (errno == EEXIST)
        return TRY_AGAIN;
    if (errno == ENOSPC || errno == EDQUOT)
        return error_set(error, INSPAN_EFULL, "cannot claim %s: the disk or quota is full",
                         seen->directory);
    return error_system(error, "cannot claim %s", seen->directory);
}

static int confirm(const struct claim *claim, const struct survey *seen, inspan_error *error)
{
    struct survey again = {
        .directory = seen->directory, .what = seen->what, .own = seen->highest + 1};
    const int code = look(&again, error);
    if (code || again.live || again.highest > again.own) {
        unlink(claim->path);
        return code ? code : TRY_AGAIN;
    }
    again.sweep = true;
    if (again.gone)
        look(&again, NULL);
    return 0;
}

static int try_to_take(struct claim *claim, struct survey seen, inspan_error *error)
{
    int code = look(&seen, error);
    claim->displaced |= seen.revoked;
    if (code)
        return code;
    if (seen.live)
        return error_set(error, INSPAN_EBUSY, "the %s in %s is owned by pid %s on %s", seen.what,
                         seen.directory, seen.owner.pid, seen.owner.host);
    code = publish(claim, &seen, error);
    return code ? code : confirm(claim, &seen, error);
}

/* The time tells one claim of a process from the next. */
static void write_record(struct claim *claim)
{
    struct owner self;
    char text[OWNER_TEXT_BYTES];
    owner_self(&self);
    owner_format(&self, text);
    snprintf(claim->record, sizeof claim->record, HELD "%s%" PRIu64 "\n", text, clock_now_ns());
}

int claim_take(const char *directory, const char *what, bool take_over, struct claim **claim,
               inspan_error *error)
{
    struct claim *taken = calloc(1, sizeof *taken);
    if (!taken)
        return error_no_memory(error);
    write_record(taken);
    int code = TRY_AGAIN;
    for (unsigned tries = 0; code == TRY_AGAIN && tries < MOST_TRIES; tries++) {
        if (tries > 1) /* takers that make each other withdraw must fall out of step */
            usleep((useconds_t)(clock_now_ns() % (100 * (uint64_t)tries)));
        const struct survey survey = {
            .directory = directory, .what = what, .revoke = take_over && tries == 0};
        code = try_to_take(taken, survey, error);
    }
    if (code == TRY_AGAIN)
        code = error_set(error, INSPAN_EBUSY, "the %s in %s keeps changing hands", what, directory);
    if (code)
        free(taken);
    else
        *claim = taken;
    return code;
}

bool claim_held(const struct claim *claim)
{
    char record[RECORD_BYTES];
    if (smallfile_read(claim->path, record, sizeof record) < 0)
        return !vanished(); /* want of descriptors, say, is no sign of a take-over */
    return strcmp(record, claim->record) == 0;
}

bool claim_displaced(const struct claim *claim)
{
    return claim->displaced;
}

bool claim_is_live(const char *directory, const char *what)
{
    struct survey survey = {.directory = directory, .what = what};
    if (look(&survey, NULL) != 0)
        return access(directory, F_OK) == 0; /* what cannot be read is not provably gone */
    return survey.live;
}

void claim_release(struct claim *claim)
{
    if (claim)
        remove_if_unchanged(claim->path, claim->record);
    free(claim);
}
