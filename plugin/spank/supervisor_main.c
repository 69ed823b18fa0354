/* SPDX-License-Identifier: GPL-2.0-or-later */
/* smesh-respawn: the supervisor as a program, which Slurm execs in place of a rank's command. By
 * then another plugin may have moved the task into a container, so it is linked statically. */
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "plugin/proto/variables.h"
#include "plugin/spank/supervisor.h"

/* Removes ENV_SUPERVISOR and closes its descriptors, so that the rank does not inherit them.
 * Returns NULL if slurmstepd did not start us. */
static struct supervisor_shared *map_shared(uint32_t *slot)
{
    char *text = getenv(ENV_SUPERVISOR);
    struct stat status;

    if (!text)
        return NULL;

    int shared_fd = (int)strtol(text, &text, 10);
    int program_fd = (int)strtol(text, &text, 10);
    struct supervisor_shared *shared = MAP_FAILED;

    *slot = (uint32_t)strtoul(text, NULL, 10);
    if (fstat(shared_fd, &status) == 0 &&
        (size_t)status.st_size > sizeof(*shared) + *slot * sizeof(*shared->ranks))
        shared =
            mmap(NULL, (size_t)status.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, shared_fd, 0);
    if (shared == MAP_FAILED)
        return NULL;
    close(shared_fd);
    close(program_fd);
    unsetenv(ENV_SUPERVISOR);
    return shared;
}

/* Moves the command out of our own command line, so that `pkill -f` finds only the rank. */
static char **take_command(int argc, char **argv)
{
    char *first = getenv(ENV_SUPERVISOR_COMMAND);
    char **command = calloc((size_t)argc + 1, sizeof(*command));
    int count = 0;

    if (!command)
        return NULL;
    if (first)
        command[count++] = first;
    unsetenv(ENV_SUPERVISOR_COMMAND);
    for (int i = 1; i < argc; i++) {
        if (!(command[count++] = strdup(argv[i])))
            exit(ENOMEM);
        memset(argv[i], 0, strlen(argv[i]));
    }
    strncpy(argv[0], SUPERVISOR_NAME, strlen(argv[0]));
    return command;
}

/* Finds a command as Slurm does. Unlike execvp, Slurm tries the current directory last, and passes
 * the full path as argv[0]. */
static char *find_command(char *name)
{
    static char path[2 * PATH_MAX];
    char directory[PATH_MAX];
    const char *search = *name == '/' ? NULL : getenv("PATH");
    struct stat status;

    if (*name == '.' && getcwd(directory, sizeof(directory))) {
        snprintf(path, sizeof(path), "%s/%s", directory, name);
        return path;
    }
    while (search && *(search += strspn(search, ":"))) {
        int length = (int)strcspn(search, ":");

        snprintf(path, sizeof(path), "%.*s/%s", length, search, name);
        if (stat(path, &status) == 0 && !S_ISDIR(status.st_mode))
            return path;
        search += length;
    }
    return name;
}

int main(int argc, char **argv)
{
    static char **command;
    uint32_t slot = 0;
    struct supervisor_shared *shared = map_shared(&slot);
    char attempt[16];

    if (!shared || !(command = take_command(argc, argv)) || !command[0]) {
        fputs(SUPERVISOR_NAME " is started by slurmstepd, and not by hand\n", stderr);
        return 2;
    }

    int incarnation = supervisor_run(shared, slot);

    if (incarnation < 0) {
        perror(SUPERVISOR_NAME ": cannot start the rank");
        return 1;
    }
    snprintf(attempt, sizeof(attempt), "%d", incarnation);
    if (incarnation > 0)
        setenv(ENV_MESH_ATTEMPT, attempt, 1);
    command[0] = find_command(command[0]);
    execv(command[0], command);

    int cause = errno;

    fprintf(stderr, SUPERVISOR_NAME ": error: execve(): %s: %s\n", command[0], strerror(cause));
    return cause; /* as Slurm does */
}
