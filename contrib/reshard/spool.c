/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "contrib/reshard/spool.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

struct spool {
    FILE *file;
    char buffer[SPOOL_BUFFER];
    char path[];
};

static struct spool *open_as(const char *path, const char *mode, struct fault *fault)
{
    size_t size = strlen(path) + 1;
    struct spool *spool = malloc(sizeof(*spool) + size);
    FILE *file = spool ? fopen(path, mode) : NULL;

    if (!file) {
        fault_system(fault, *mode == 'w' ? "write" : "read", path);
        free(spool);
        return NULL;
    }
    spool->file = file;
    memcpy(spool->path, path, size);
    setvbuf(file, spool->buffer, _IOFBF, sizeof(spool->buffer));
    return spool;
}

struct spool *spool_create(const char *path, struct fault *fault)
{
    return open_as(path, "we", fault);
}

struct spool *spool_open(const char *path, struct fault *fault)
{
    return open_as(path, "re", fault);
}

int spool_write(struct spool *spool, const void *bytes, size_t count, struct fault *fault)
{
    if (fwrite_unlocked(bytes, 1, count, spool->file) != count)
        return fault_system(fault, "write", spool->path);
    return 0;
}

static int cut_short(const struct spool *spool, struct fault *fault)
{
    errno = ENODATA;
    return fault_system(fault, "read", spool->path);
}

int spool_read(struct spool *spool, void *bytes, size_t count, struct fault *fault)
{
    size_t got = fread_unlocked(bytes, 1, count, spool->file);

    if (got == count)
        return 1;
    if (ferror(spool->file))
        return fault_system(fault, "read", spool->path);
    return got == 0 ? 0 : cut_short(spool, fault);
}

int spool_need(struct spool *spool, void *bytes, size_t count, struct fault *fault)
{
    int result = spool_read(spool, bytes, count, fault);

    if (result == 0)
        return cut_short(spool, fault);
    return result < 0 ? -1 : 0;
}

int spool_seek(struct spool *spool, uint64_t offset, struct fault *fault)
{
    if (fseeko(spool->file, (off_t)offset, SEEK_SET) < 0)
        return fault_system(fault, "read", spool->path);
    return 0;
}

int spool_finish(struct spool *spool, int result, struct fault *fault)
{
    if (spool && fclose(spool->file) != 0 && result >= 0)
        result = fault_system(fault, "write", spool->path);
    free(spool);
    return result;
}

void spool_close(struct spool *spool)
{
    spool_finish(spool, -1, NULL);
}

int spool_save(const char *path, const void *bytes, size_t count, struct fault *fault)
{
    struct spool *spool = spool_create(path, fault);

    return spool_finish(spool, spool ? spool_write(spool, bytes, count, fault) : -1, fault);
}

int spool_load(const char *path, void *bytes, size_t count, struct fault *fault)
{
    struct spool *spool = spool_open(path, fault);
    int result = spool ? spool_need(spool, bytes, count, fault) : -1;

    spool_close(spool);
    return result;
}
