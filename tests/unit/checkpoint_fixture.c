/* SPDX-License-Identifier: GPL-2.0-or-later */
#undef _FORTIFY_SOURCE /* which would define open itself */
#include "tests/unit/checkpoint_fixture.h"

#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

struct program live;
struct mock mock;

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
int open(const char *path, int flags, ...)
{
    if (mock.failing && strstr(path, mock.failing) && mock.failures-- > 0) {
        errno = EIO;
        return -1;
    }
    if (mock.read_only && (flags & O_ACCMODE) != O_RDONLY) {
        errno = EROFS;
        return -1;
    }
    return openat(AT_FDCWD, path, flags, 0600);
}

int link(const char *from, const char *to)
{
    if (mock.before_link)
        mock.before_link();
    errno = EPERM;
    return mock.no_links ? -1 : linkat(AT_FDCWD, from, AT_FDCWD, to, 0);
}

int nanosleep(const struct timespec *pause, struct timespec *left)
{
    (void)pause;
    (void)left;
    mock.pauses++;
    if (mock.in_pause)
        mock.in_pause();
    return 0;
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

void shell(const char *command)
{
    assert_int_equal(system(command), 0); /* NOLINT(cert-env33-c) */
}

struct program program_at(int64_t step)
{
    struct program program = {0};

    memset(program.weights, (int)step, sizeof(program.weights));
    for (int64_t i = 0; i < step * STRIDE; i++)
        program.history[i] = (char)(1 + i);
    return program;
}

void assert_is_at(int64_t step)
{
    struct program expected = program_at(step);

    assert_memory_equal(&live, &expected, sizeof(live));
}

smesh_checkpoint *open_checkpoint(void)
{
    smesh_checkpoint *checkpoint = smesh_checkpoint_open("ckpt", "lr=1");

    live = program_at(0);
    assert_non_null(checkpoint);
    assert_int_equal(
        smesh_checkpoint_add(checkpoint, "weights", live.weights, sizeof(live.weights), 0, NULL),
        0);
    assert_int_equal(smesh_checkpoint_add(checkpoint, "history", live.history, sizeof(live.history),
                                          STRIDE, NULL),
                     0);
    return checkpoint;
}

int save_step(smesh_checkpoint *checkpoint, int64_t step)
{
    live = program_at(step);

    int result = smesh_checkpoint_save(checkpoint, step);

    live = program_at(0);
    return result;
}

void resume_and_save(int64_t expected, int64_t last)
{
    smesh_checkpoint *checkpoint = open_checkpoint();

    assert_int_equal(smesh_checkpoint_restore(checkpoint), expected);
    assert_is_at(expected);
    for (int64_t step = expected + 1; step <= last; step++)
        assert_int_equal(save_step(checkpoint, step), 0);
    assert_int_equal(smesh_checkpoint_close(checkpoint), 0);
}

off_t file_size(const char *path)
{
    struct stat status;

    return stat(path, &status) == 0 ? status.st_size : -1;
}

void flip_bit(const char *path, off_t offset)
{
    int fd = open(path, O_RDWR);
    char byte = 0;

    assert_int_equal(pread(fd, &byte, 1, offset), 1);
    byte ^= 0x10;
    assert_int_equal(pwrite(fd, &byte, 1, offset), 1);
    close(fd);
}

int enter_scratch(void **scratch)
{
    mock = (struct mock){0};
    *scratch = strdup("/tmp/checkpoint_test.XXXXXX");
    return *scratch && mkdtemp(*scratch) ? chdir(*scratch) : -1;
}

static int remove_one(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status;
    (void)kind;
    (void)walk;
    return remove(path);
}

int remove_scratch(void **scratch)
{
    int result = nftw(*scratch, remove_one, 8, FTW_DEPTH | FTW_PHYS);

    free(*scratch);
    return result;
}
