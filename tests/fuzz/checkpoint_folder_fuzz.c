/* SPDX-License-Identifier: GPL-2.0-or-later */

/* The input is a checkpoint folder: for each file a name, a NUL, two bytes of size, and the bytes.
 * The program of tests/samples/checkpoint-1 opens it. If that restores a boundary and commits the
 * next, a second run gets that one and no other. */
#include <assert.h>
#include <endian.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/checkpoint/checksum.h"
#include "common/checkpoint/envelope.h"
#include "common/os/file.h"
#include "contrib/libsmesh/smesh.h"

#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyz0123456789.-/"
#define STEPS 12
#define STRIDE 16

int LLVMFuzzerInitialize(const int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int __wrap_nanosleep(const struct timespec *pause, struct timespec *left);

static char weights[40];
static char history[STEPS * STRIDE];

/* A restore waits for a part that is missing. */
int __wrap_nanosleep(const struct timespec *pause, struct timespec *left)
{
    (void)pause;
    (void)left;
    return 0;
}

/* Without a valid checksum, a mutated envelope would never be parsed. */
static void fix_checksum(char *bytes, size_t count)
{
    size_t size = count >= ENVELOPE_HEAD ? envelope_size(bytes) : 0;

    if (size > 0 && size <= count) {
        uint64_t checksum = htole64(XXH3_64bits(bytes, size - sizeof(checksum)));

        memcpy(bytes + size - sizeof(checksum), &checksum, sizeof(checksum));
    }
}

static void make_file(int folder, char *name, char *bytes, size_t count)
{
    char *slash = strchr(name, '/');

    if (name[strspn(name, NAME_LETTERS)] || *name == '/' || strstr(name, ".."))
        return;
    if (slash) {
        *slash = '\0';
        mkdirat(folder, name, 0700);
        *slash = '/';
    }

    int fd = openat(folder, name, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

    if (fd < 0)
        return;
    fix_checksum(bytes, count);
    file_write_all(fd, bytes, count);
    close(fd);
}

static void make_files(const char *path, char *name, const char *end)
{
    int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    for (char *nul; (nul = memchr(name, '\0', (size_t)(end - name))) && end - nul >= 3;) {
        char *bytes = nul + 3;
        size_t count = (uint8_t)nul[1] | (size_t)(uint8_t)nul[2] << 8;

        if (count > (size_t)(end - bytes))
            count = (size_t)(end - bytes);
        make_file(folder, name, bytes, count);
        name = bytes + count;
    }
    close(folder);
}

/* Returns the boundary that was restored, or -1 unless the next one was committed too. */
static int64_t resume(const char *path)
{
    smesh_checkpoint *checkpoint = smesh_checkpoint_open(path, "lr=1");

    smesh_checkpoint_add(checkpoint, "weights", weights, sizeof(weights), 0, NULL);
    smesh_checkpoint_add(checkpoint, "history", history, sizeof(history), STRIDE, NULL);

    int64_t done = smesh_checkpoint_restore(checkpoint);

    assert(done <= STEPS);
    if (done >= 0 && smesh_checkpoint_save(checkpoint, done + 1) < 0)
        done = -1;
    return smesh_checkpoint_close(checkpoint) < 0 ? -1 : done;
}

static int remove_one(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status;
    (void)kind;
    (void)walk;
    return remove(path);
}

/* A restore has a line for each damaged boundary. libFuzzer keeps the stream that it began with. */
int LLVMFuzzerInitialize(const int *argc, char ***argv)
{
    (void)argc;
    (void)argv;
    stderr = fopen("/dev/null", "we");
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char path[] = "/dev/shm/checkpoint-fuzz.XXXXXX"; /* where a sync costs nothing */
    char *copy = malloc(size + 1);
    bool ready = copy && mkdtemp(path);

    assert(ready);
    make_files(path, memcpy(copy, data, size), copy + size);

    int64_t first = resume(path);
    int64_t second = first < 0 ? -1 : resume(path);

    assert(second < 0 || second == first + 1);
    nftw(path, remove_one, 8, FTW_DEPTH | FTW_PHYS);
    free(copy);
    return 0;
}
