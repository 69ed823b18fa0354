/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/sampler/py_spy.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "common/os/clock.h"
#include "common/text/sanitize.h"
#include "common/wire/field.h"
#include "plugin/sampler/child.h"
#include "plugin/sampler/memory.h"
#include "plugin/sampler/trace.h"

#define TIMEOUT (5 * SECOND)
#define PAUSE_AFTER_TIMEOUT MINUTE
#define EXIT_NOT_FOUND 127
#define DUMP_MAX (16 << 20)
#define DUMP_FLAGS (JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL)

struct source {
    int fd;
    int64_t deadline;
    size_t total;
};

static size_t read_more(void *into, size_t room, void *arg)
{
    struct source *source = arg;
    struct pollfd ready = {.fd = source->fd, .events = POLLIN};

    if (source->total > DUMP_MAX || poll(&ready, 1, clock_poll_timeout(source->deadline)) <= 0)
        return (size_t)-1;

    size_t count = (size_t)read(source->fd, into, room);

    source->total += count;
    return count;
}

/* The child searches the PATH, since a directory on it may hang. */
static pid_t start_py_spy(pid_t pid, int output)
{
    char number[16];
    char *argv[] = {"py-spy", "dump", "--nonblocking", "--json", "--locals", "--pid", number, NULL};
    pid_t child = child_fork(TIMEOUT);

    if (child != 0)
        return child;

    int null = open("/dev/null", O_RDWR | O_CLOEXEC);

    snprintf(number, sizeof(number), "%d", pid);
    if (dup2(output, STDOUT_FILENO) < 0 || dup2(null, STDIN_FILENO) < 0 ||
        dup2(null, STDERR_FILENO) < 0)
        _exit(EXIT_FAILURE);
    execvp(argv[0], argv);
    _exit(errno == ENOENT || errno == EACCES ? EXIT_NOT_FOUND : EXIT_FAILURE);
}

json_t *py_spy_dump(pid_t pid)
{
    /* If py-spy hung for each of a node's ranks, the whole round would be late. */
    static int64_t paused_until;
    struct source source = {.deadline = clock_steady() + TIMEOUT};
    json_t *dump = NULL;
    int code = -1;
    int ends[2];

    errno = EIO;
    if (clock_steady() < paused_until || pipe2(ends, O_CLOEXEC) < 0)
        return NULL;

    pid_t child = start_py_spy(pid, ends[1]);

    close(ends[1]);
    source.fd = ends[0];
    if (child > 0)
        dump = json_load_callback(read_more, &source, DUMP_FLAGS, NULL);
    close(ends[0]);
    if (child > 0)
        code = child_end(child, source.deadline);
    if (clock_steady() >= source.deadline)
        paused_until = clock_steady() + PAUSE_AFTER_TIMEOUT;
    errno = code == EXIT_NOT_FOUND ? ENOENT : EIO;
    return dump;
}

/* Thread ids may not fit a signed integer, so all numbers were read as reals. */
static double number_of(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

static const json_t *frames_of(const json_t *dump, pid_t pid, pid_t tid)
{
    json_t *thread;
    size_t i;

    json_array_foreach(dump, i, thread) {
        if (number_of(thread, "os_thread_id") == tid ||
            (tid == pid && field_is(thread, "thread_name", "MainThread")))
            return json_object_get(thread, "frames");
    }
    return NULL;
}

size_t py_spy_add_frames(const json_t *dump, pid_t pid, pid_t tid, json_t *stack, size_t *own)
{
    const json_t *frames = frames_of(dump, pid, tid);
    size_t count = MIN(json_array_size(frames), TRACE_FRAMES_MAX);

    *own = count;
    for (size_t i = 0; i < count; i++) {
        const json_t *frame = json_array_get(frames, i);

        if (*own == count && !strstr(field_text(frame, "filename"), "/lib/python"))
            *own = i;
        json_array_append_new(stack,
                              json_sprintf("%s (%s:%.0f)", SANITIZED(field_text(frame, "name"), 64),
                                           SANITIZED(field_text(frame, "short_filename"), 80),
                                           number_of(frame, "line")));
    }
    if (*own == count)
        *own = 0;
    return count;
}

/* Only the values of numbers count, since a logger may be adding to a list or a dict. */
static uint64_t hash_frame(uint64_t hash, const json_t *frame)
{
    double line = number_of(frame, "line");
    json_t *local;
    size_t i;

    hash = memory_hash(hash, &line, sizeof(line));
    json_array_foreach(json_object_get(frame, "locals"), i, local) {
        const char *value = field_text(local, "repr");
        double address = number_of(local, "addr");

        hash = memory_hash(hash, &address, sizeof(address));
        if (isdigit((unsigned char)value[value[0] == '-']))
            hash = memory_hash(hash, value, strlen(value));
    }
    return hash;
}

uint64_t py_spy_hash(const json_t *dump, pid_t pid)
{
    const json_t *frames = frames_of(dump, pid, pid);
    uint64_t hash = 0;

    for (size_t i = 0; i < json_array_size(frames); i++)
        hash = hash_frame(hash, json_array_get(frames, i));
    return hash;
}
