/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "contrib/reshard/work_file.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct work_file {
    FILE *stream;
    char buffer[WORK_FILE_BUFFER];
    char path[];
};

static struct work_file *open_as(const char *path, const char *mode, struct fault *fault)
{
    size_t size = strlen(path) + 1;
    struct work_file *file = malloc(sizeof(*file) + size);
    FILE *stream = file ? fopen(path, mode) : NULL;

    if (!stream) {
        fault_system(fault, *mode == 'w' ? "write" : "read", path);
        free(file);
        return NULL;
    }
    file->stream = stream;
    memcpy(file->path, path, size);
    setvbuf(stream, file->buffer, _IOFBF, sizeof(file->buffer));
    return file;
}

struct work_file *work_file_create(const char *path, struct fault *fault)
{
    return open_as(path, "we", fault);
}

struct work_file *work_file_open(const char *path, struct fault *fault)
{
    return open_as(path, "re", fault);
}

int work_file_write(struct work_file *file, const void *bytes, size_t count, struct fault *fault)
{
    if (fwrite_unlocked(bytes, 1, count, file->stream) != count)
        return fault_system(fault, "write", file->path);
    return 0;
}

static int cut_short(const struct work_file *file, struct fault *fault)
{
    errno = ENODATA;
    return fault_system(fault, "read", file->path);
}

int work_file_read(struct work_file *file, void *bytes, size_t count, struct fault *fault)
{
    size_t got = fread_unlocked(bytes, 1, count, file->stream);

    if (got == count)
        return 1;
    if (ferror(file->stream))
        return fault_system(fault, "read", file->path);
    return got == 0 ? 0 : cut_short(file, fault);
}

int work_file_read_exact(struct work_file *file, void *bytes, size_t count, struct fault *fault)
{
    int result = work_file_read(file, bytes, count, fault);

    if (result == 0)
        return cut_short(file, fault);
    return result < 0 ? -1 : 0;
}

int work_file_seek(struct work_file *file, uint64_t offset, struct fault *fault)
{
    if (fseeko(file->stream, (off_t)offset, SEEK_SET) < 0)
        return fault_system(fault, "read", file->path);
    return 0;
}

int work_file_read_at(struct work_file *file, uint64_t index, void *element, size_t size,
                      struct fault *fault)
{
    if (work_file_seek(file, index * size, fault) < 0)
        return -1;
    return work_file_read_exact(file, element, size, fault);
}

int work_file_finish(struct work_file *file, int result, struct fault *fault)
{
    if (file && fclose(file->stream) != 0 && result >= 0)
        result = fault_system(fault, "write", file->path);
    free(file);
    return result;
}

void work_file_close(struct work_file *file)
{
    work_file_finish(file, -1, NULL);
}

int work_file_save(const char *path, const void *bytes, size_t count, struct fault *fault)
{
    struct work_file *file = work_file_create(path, fault);

    return work_file_finish(file, file ? work_file_write(file, bytes, count, fault) : -1, fault);
}

int work_file_load(const char *path, void *bytes, size_t count, struct fault *fault)
{
    struct work_file *file = work_file_open(path, fault);
    int result = file ? work_file_read_exact(file, bytes, count, fault) : -1;

    work_file_close(file);
    return result;
}
