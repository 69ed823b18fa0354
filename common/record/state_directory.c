/* SPDX-License-Identifier: MIT */
#include "common/record/state_directory.h"

#include <errno.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/os/file.h"
#include "common/text/sanitize.h"

#define SHOWN 256

static const char *getenv_nonempty(const char *name)
{
    const char *value = getenv(name);

    return value && *value ? value : NULL;
}

static struct path choose_root(const char *site_dir)
{
    const char *chosen = getenv_nonempty("SMESH_STATE_DIR");
    const char *state = getenv_nonempty("XDG_STATE_HOME");
    const char *home = getenv_nonempty("HOME");

    if (chosen)
        return path_format("%s", chosen);

    const struct passwd *user = getpwuid(getuid());

    if (*site_dir)
        return user ? path_format("%s/%s", site_dir, user->pw_name)
                    : path_format("%s/%u", site_dir, getuid());
    if (state && *state == '/')
        return path_format("%s/slurm-mesh", state);
    if (!home)
        home = user ? user->pw_dir : "/nonexistent";
    return path_format("%s/.local/state/slurm-mesh", home);
}

/* An unreadable parent, such as a site's state_dir, cannot be synced. That is not an error. */
static int make_directory(const char *path)
{
    if (mkdir(path, 0700) < 0)
        return errno == EEXIST ? 0 : -1;
    return file_sync_directory(path_format("%s/..", path).text) < 0 && errno != EACCES ? -1 : 0;
}

static int make_parents(char *path)
{
    if (make_directory(path) == 0)
        return 0;
    if (errno != ENOENT)
        return -1;
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';

        int result = make_directory(path);

        *slash = '/';
        if (result < 0)
            return -1;
    }
    return make_directory(path);
}

/* Root may read any user's records, but writes only its own. */
static int check_directory(char *path, bool create, struct error *error)
{
    struct stat status;

    if ((create && make_parents(path) < 0) || stat(path, &status) < 0)
        return error_errno(error, "cannot use the state folder %s", SANITIZED(path, SHOWN));
    if (status.st_uid != getuid() && (create || getuid() != 0)) {
        errno = EPERM;
        return error_set(error, "the state folder %s belongs to another user",
                         SANITIZED(path, SHOWN));
    }
    return 0;
}

int state_directory(struct path *directory, const char *site_dir, const char *cluster, bool create,
                    struct error *error)
{
    *directory = choose_root(site_dir);
    if (strlen(directory->text) > PATH_MAX / 2) {
        errno = ENAMETOOLONG;
        return error_set(error, "the path of the state folder is over %d bytes", PATH_MAX / 2);
    }
    /* In a directory that all users share, another user could have created this name first. */
    if (*site_dir && !getenv_nonempty("SMESH_STATE_DIR") &&
        check_directory(directory->text, create, error) < 0)
        return -1;
    *directory = path_format("%s/%s", directory->text, cluster);
    return check_directory(directory->text, create, error);
}
