/* SPDX-License-Identifier: MIT */
#include "common/record/state.h"

#include <errno.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/os/file.h"
#include "common/text/sanitize.h"

#define SHOWN 256

static const char *variable(const char *name)
{
    const char *value = getenv(name);

    return value && *value ? value : NULL;
}

/* Returns the length of the path, as snprintf does. */
static int choose_root(struct path *root, const char *site_dir)
{
    const char *chosen = variable("SMESH_STATE_DIR");
    const char *state = variable("XDG_STATE_HOME");
    const char *home = variable("HOME");
    size_t size = sizeof(root->text);

    if (chosen)
        return snprintf(root->text, size, "%s", chosen);

    const struct passwd *user = getpwuid(getuid());

    if (*site_dir && user)
        return snprintf(root->text, size, "%s/%s", site_dir, user->pw_name);
    if (*site_dir)
        return snprintf(root->text, size, "%s/%u", site_dir, getuid());
    if (state && *state == '/')
        return snprintf(root->text, size, "%s/slurm-mesh", state);
    if (!home)
        home = user ? user->pw_dir : "/nonexistent";
    return snprintf(root->text, size, "%s/.local/state/slurm-mesh", home);
}

/* A parent that cannot be read, as a site's folder may be, cannot be synced either. */
static int make_folder(const char *path)
{
    char parent[PATH_MAX + 4];

    if (mkdir(path, 0700) < 0)
        return errno == EEXIST ? 0 : -1;
    snprintf(parent, sizeof(parent), "%s/..", path);
    return file_sync_folder(parent) < 0 && errno != EACCES ? -1 : 0;
}

static int make_parents(char *path)
{
    if (make_folder(path) == 0)
        return 0;
    if (errno != ENOENT)
        return -1;
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';

        int result = make_folder(path);

        *slash = '/';
        if (result < 0)
            return -1;
    }
    return make_folder(path);
}

/* Root may read any user's records, but writes only its own. */
static int check_folder(char *path, bool create, struct error *error)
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

int state_folder(struct path *folder, const char *site_dir, const char *cluster, bool create,
                 struct error *error)
{
    int length = choose_root(folder, site_dir);

    if (length > PATH_MAX / 2) {
        errno = ENAMETOOLONG;
        return error_set(error, "the path of the state folder is over %d bytes", PATH_MAX / 2);
    }
    /* In a folder that all users share, another could have taken this user's name first. */
    if (*site_dir && !variable("SMESH_STATE_DIR") && check_folder(folder->text, create, error) < 0)
        return -1;
    snprintf(folder->text + length, sizeof(folder->text) - (size_t)length, "/%s", cluster);
    return check_folder(folder->text, create, error);
}
