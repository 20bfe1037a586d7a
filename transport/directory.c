/* Finding the cluster directory and keeping it private. address.c has the files in it. */
#include "transport/directory.h"

#include "common/allocation.h"
#include "common/claim.h"
#include "common/error.h"
#include "common/settings.h"
#include "common/smallfile.h"
#include "common/util.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define BROKER_CLAIM "broker"

static const char *const cluster_files[] = {"address", "key", "log"};

static const char *variable_or(const char *name, const char *otherwise)
{
    const char *value = getenv(name);
    return value && *value ? value : otherwise;
}

static int join(char path[PATH_MAX], const char *directory, const char *name, inspan_error *error)
{
    if (smallfile_path(path, directory, name) != 0)
        return error_set(error, INSPAN_EINVAL, "the path of the cluster directory is too long");
    return 0;
}

static int make_absolute(const char *given, char path[PATH_MAX], inspan_error *error)
{
    char here[PATH_MAX] = "";
    if (!*given)
        return error_set(error, INSPAN_EINVAL, "the path of the cluster directory is empty");
    if (*given != '/' && !getcwd(here, sizeof here))
        return error_system(error, "cannot find the working directory");
    const int code = join(path, strcmp(here, "/") ? here : "", given + (*given == '/'), error);
    for (size_t length = strlen(path); length > 1 && path[length - 1] == '/';)
        path[--length] = '\0';
    return code;
}

static bool find_home_root(char path[PATH_MAX])
{
    char room[4096];
    struct passwd entry;
    struct passwd *user = NULL;
    const char *home = variable_or("HOME", NULL);
    if (!home && getpwuid_r(geteuid(), &entry, room, sizeof room, &user) == 0 && user)
        home = user->pw_dir;
    if (!home || *home != '/' || smallfile_path(path, home, ".inspan") != 0)
        return false;
    return access(path, W_OK | X_OK) == 0 || (errno == ENOENT && access(home, W_OK | X_OK) == 0);
}

static int find_temporary_root(char path[PATH_MAX], inspan_error *error)
{
    char temporary[PATH_MAX];
    char name[32];
    snprintf(name, sizeof name, "inspan-%u", geteuid());
    const int code = make_absolute(variable_or("TMPDIR", P_tmpdir), temporary, error);
    return code ? code : join(path, temporary, name, error);
}

/* Anybody can make that name first, and whoever can write in it can swap our folders for theirs. */
static int check_temporary_root(const char *root, inspan_error *error)
{
    struct stat status;
    if (lstat(root, &status) != 0 ||
        (S_ISDIR(status.st_mode) && status.st_uid == geteuid() && !(status.st_mode & S_IWOTH)))
        return 0;
    return error_set(error, INSPAN_EDENIED,
                     "%s is not a private directory of yours; set INSPAN_ROOT to one that is",
                     root);
}

static int find_root(const char *given, char path[PATH_MAX], inspan_error *error)
{
    if (given)
        return make_absolute(given, path, error);
    if (find_home_root(path))
        return 0;
    const int code = find_temporary_root(path, error);
    return code ? code : check_temporary_root(path, error);
}

int directory_root(char path[PATH_MAX], inspan_error *error)
{
    struct settings settings;
    int code = settings_read(&settings, error);
    if (!code)
        code = find_root(settings.values[SETTING_ROOT], path, error);
    settings_fini(&settings);
    return code;
}

const char *directory_allocation(void)
{
    return allocation_id();
}

/* Different names stay different, and none can leave the root or hide in it. */
static void escape(const char *name, char part[NAME_MAX + 1])
{
    static const char plain[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_.";
    size_t used = 0;
    for (; *name && used + 3 <= NAME_MAX; name++) {
        if (strchr(plain, *name) && (used > 0 || *name != '.'))
            part[used++] = *name;
        else
            used += (size_t)snprintf(part + used, 4, "%%%02X", (unsigned char)*name);
    }
    part[used] = '\0';
}

int directory_find(const char *given, char path[PATH_MAX], inspan_error *error)
{
    if (!given)
        given = variable_or("INSPAN_DIR", NULL);
    if (given)
        return make_absolute(given, path, error);

    char root[PATH_MAX];
    const int code = directory_root(root, error);
    if (code)
        return code;
    char host[HOST_NAME_MAX + 1] = "";
    const char *name = allocation_id();
    if (!name)
        name = gethostname(host, sizeof host) == 0 && *host ? host : "localhost";
    char part[NAME_MAX + 1];
    escape(name, part);
    return join(path, root, part, error);
}

static int make_with_parents(const char *path, inspan_error *error)
{
    char prefix[PATH_MAX] = "";
    const int code = make_absolute(path, prefix, error);
    for (char *end = prefix; !code && *end;) {
        end = strchrnul(end + 1, '/');
        const char separator = *end;
        *end = '\0';
        if (access(prefix, F_OK) != 0 && mkdir(prefix, S_IRWXU) != 0 && errno != EEXIST)
            return error_system(error, "cannot make the directory %s", prefix);
        *end = separator;
    }
    return code;
}

static bool is_cluster_file(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(cluster_files); i++)
        if (strcmp(name, cluster_files[i]) == 0)
            return true;
    return strncmp(name, BROKER_CLAIM ".claim.", strlen(BROKER_CLAIM ".claim.")) == 0;
}

static bool holds_other_files(DIR *listing)
{
    for (const struct dirent *entry; (entry = readdir(listing));) {
        struct stat status;
        if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0 ||
            fstatat(dirfd(listing), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) != 0)
            continue;
        if (!is_cluster_file(entry->d_name) || status.st_uid != geteuid())
            return true;
    }
    return false;
}

static bool is_private(int fd)
{
    struct stat status;
    return fstat(fd, &status) == 0 && !(status.st_mode & (S_IRWXG | S_IRWXO));
}

/* A directory that has another use (a home, a project, /tmp) is not ours to close to others. */
static int make_private(const char *path, DIR *listing, inspan_error *error)
{
    const int fd = dirfd(listing);
    struct stat status;
    if (fstat(fd, &status) != 0)
        return error_system(error, "cannot examine %s", path);
    if (status.st_uid != geteuid())
        return error_set(error, INSPAN_EDENIED,
                         "the cluster directory %s belongs to another user; name one of your own",
                         path);
    if (!is_private(fd) && !(status.st_mode & S_ISVTX) && !holds_other_files(listing) &&
        fchmod(fd, S_IRWXU) != 0)
        return error_system(error, "cannot make %s private", path);
    if (is_private(fd))
        return 0;
    return error_set(error, INSPAN_EDENIED,
                     "other users can reach the cluster directory %s, which has other uses; name "
                     "a new one, or run chmod 700 on it",
                     path);
}

static int check_root_of(const char *path, inspan_error *error)
{
    char root[PATH_MAX];
    if (find_temporary_root(root, NULL) != 0)
        return 0;
    const size_t length = strlen(root);
    const bool inside = strncmp(path, root, length) == 0 && path[length] == '/';
    return inside ? check_temporary_root(root, error) : 0;
}

int directory_prepare(const char *path, inspan_error *error)
{
    int code = make_with_parents(path, error);
    if (!code)
        code = check_root_of(path, error);
    if (code)
        return code;
    DIR *listing = opendir(path);
    if (!listing)
        return error_system(error, "cannot open the cluster directory %s", path);
    code = make_private(path, listing, error);
    closedir(listing);
    return code;
}

/* Holding the broker's claim keeps one from starting among files that are about to go. */
void directory_clear(const char *path)
{
    struct claim *claim;
    if (claim_take(path, BROKER_CLAIM, false, &claim, NULL) != 0)
        return;
    for (size_t i = 0; i < COUNT_OF(cluster_files); i++) {
        char file[PATH_MAX];
        if (smallfile_path(file, path, cluster_files[i]) == 0)
            unlink(file);
    }
    claim_release(claim);
    rmdir(path);
}
