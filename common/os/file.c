/* SPDX-License-Identifier: MIT */
#include "common/os/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/text/prefix.h"
#include "common/text/sanitize.h"
#include "common/text/text.h"
#include "common/text/units.h"

#define SHOWN 256
#define BOM "\xef\xbb\xbf"
#define LARGE_FILE (4 << 20)

static int read_all(int fd, size_t limit, struct text *content)
{
    char chunk[16384];
    struct stat status;
    ssize_t count;

    /* Trust st_size only for large limits: a file in /sys reports one page, whatever it holds. */
    if (limit >= LARGE_FILE && fstat(fd, &status) == 0 && S_ISREG(status.st_mode) &&
        (uint64_t)status.st_size > limit) {
        errno = EFBIG;
        return -1;
    }
    while ((count = TEMP_FAILURE_RETRY(read(fd, chunk, sizeof(chunk)))) > 0) {
        text_add_bytes(content, chunk, (size_t)count);
        if (content->failed || content->length > limit) {
            errno = content->failed ? ENOMEM : EFBIG;
            return -1;
        }
    }
    return (int)count;
}

char *file_read(const char *path, size_t limit, size_t *length, struct error *error)
{
    struct text content = {0};
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    int result = fd < 0 ? -1 : read_all(fd, limit, &content);
    int saved = errno;

    file_close(fd);
    if (result == 0) {
        if (length)
            *length = content.length;
        return text_take(&content);
    }
    text_clear(&content);
    errno = saved;
    if (errno == EFBIG)
        error_set(error, "%s is larger than the limit of %s", SANITIZED(path, SHOWN),
                  size_format(limit).text);
    else
        error_errno(error, "cannot read %s", SANITIZED(path, SHOWN));
    return NULL;
}

char *file_read_text(const char *path, size_t limit, struct error *error)
{
    size_t length = 0;
    char *text = file_read(path, limit, &length, error);

    if (!text)
        return NULL;
    if (strlen(text) != length) {
        free(text);
        errno = EILSEQ;
        error_set(error, "%s is not text: save it as UTF-8", SANITIZED(path, SHOWN));
        return NULL;
    }

    char *out = text;

    for (const char *in = text + (starts_with(text, BOM) ? strlen(BOM) : 0); *in; in++) {
        if (*in != '\r')
            *out++ = *in;
        else if (in[1] != '\n')
            *out++ = '\n';
    }
    *out = '\0';
    return text;
}

int file_write_all(int fd, const void *bytes, size_t count)
{
    const char *next = bytes;

    while (count > 0) {
        ssize_t written = write(fd, next, count);

        if (written >= 0) {
            next += written;
            count -= (size_t)written;
        } else if (errno == EAGAIN) {
            poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
        } else if (errno != EINTR) {
            return -1;
        }
    }
    return 0;
}

int file_replace(const char *path, const void *bytes, size_t count, bool durable,
                 struct error *error)
{
    char temporary[PATH_MAX + 32];

    snprintf(temporary, sizeof(temporary), "%s" FILE_TEMP_MARK "XXXXXX", path);

    int fd = mkostemp(temporary, O_CLOEXEC);

    if (fd < 0)
        return error_errno(error, "cannot write %s", SANITIZED(path, SHOWN));

    bool written = file_write_all(fd, bytes, count) == 0 && (!durable || fdatasync(fd) == 0);

    if (close(fd) == 0 && written && rename(temporary, path) == 0)
        return 0;

    int saved = errno;

    unlink(temporary);
    errno = saved;
    return error_errno(error, "cannot write %s", SANITIZED(path, SHOWN));
}

int file_sync_directory(const char *path)
{
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (fd < 0)
        return -1;

    /* File systems that need no fsync of directories return EINVAL. */
    int result = fsync(fd) < 0 && errno != EINVAL ? -1 : 0;

    file_close(fd);
    return result;
}

void *file_map_memory(const char *name, size_t size, int *fd)
{
    void *memory = MAP_FAILED;

    *fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (*fd >= 0 && ftruncate(*fd, (off_t)size) == 0 &&
        fcntl(*fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) == 0)
        memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, *fd, 0);
    if (memory != MAP_FAILED)
        return memory;
    file_close(*fd);
    return NULL;
}

void file_close(int fd)
{
    int saved = errno;

    if (fd >= 0)
        close(fd);
    errno = saved;
}

void file_close_all(const int *fds, size_t count)
{
    for (size_t i = 0; i < count; i++)
        file_close(fds[i]);
}
