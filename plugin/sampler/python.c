/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/sampler/python.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/os/clock.h"
#include "common/text/harmless.h"
#include "common/wire/field.h"
#include "plugin/sampler/memory.h"
#include "plugin/sampler/trace.h"

#define PATIENCE (5 * SECOND)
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

/* Returns 0 or an error number. */
static int start_py_spy(pid_t pid, int output, pid_t *child)
{
    char number[16];
    char *argv[] = {"py-spy", "dump", "--nonblocking", "--json", "--locals", "--pid", number, NULL};
    posix_spawn_file_actions_t actions;

    snprintf(number, sizeof(number), "%d", pid);
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);

    int result = posix_spawnp(child, argv[0], &actions, NULL, argv, environ);

    posix_spawn_file_actions_destroy(&actions);
    return result;
}

json_t *python_dump(pid_t pid)
{
    json_t *dump = NULL;
    pid_t child;
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return NULL;

    int failure = start_py_spy(pid, ends[1], &child);

    close(ends[1]);
    if (!failure) {
        struct source source = {.fd = ends[0], .deadline = clock_steady() + PATIENCE};

        dump = json_load_callback(read_more, &source, DUMP_FLAGS, NULL);
        kill(child, SIGKILL);
        waitpid(child, NULL, 0);
    }
    close(ends[0]);
    errno = failure == ENOENT || failure == EACCES ? ENOENT : EIO;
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

size_t python_add_frames(const json_t *dump, pid_t pid, pid_t tid, json_t *stack)
{
    const json_t *frames = frames_of(dump, pid, tid);

    for (size_t i = 0; i < json_array_size(frames) && i < TRACE_FRAMES_MAX; i++) {
        const json_t *frame = json_array_get(frames, i);

        json_array_append_new(stack,
                              json_sprintf("%s (%s:%.0f)", HARMLESS(field_text(frame, "name"), 64),
                                           HARMLESS(field_text(frame, "short_filename"), 80),
                                           number_of(frame, "line")));
    }
    return json_array_size(frames);
}

/* Of values, only numbers count: a list or a dict may be one that a logger adds to. */
static uint64_t fold_frame(uint64_t hash, const json_t *frame)
{
    double line = number_of(frame, "line");
    json_t *local;
    size_t i;

    hash = memory_fold(hash, &line, sizeof(line));
    json_array_foreach(json_object_get(frame, "locals"), i, local) {
        const char *value = field_text(local, "repr");
        double address = number_of(local, "addr");

        hash = memory_fold(hash, &address, sizeof(address));
        if (isdigit((unsigned char)value[value[0] == '-']))
            hash = memory_fold(hash, value, strlen(value));
    }
    return hash;
}

uint64_t python_hash(const json_t *dump, pid_t pid)
{
    const json_t *frames = frames_of(dump, pid, pid);
    uint64_t hash = 0;

    for (size_t i = 0; i < json_array_size(frames); i++)
        hash = fold_frame(hash, json_array_get(frames, i));
    return hash;
}

size_t python_own_frame(const json_t *dump, pid_t pid, pid_t tid)
{
    const json_t *frames = frames_of(dump, pid, tid);

    for (size_t i = 0; i < json_array_size(frames) && i < TRACE_FRAMES_MAX; i++) {
        if (!strstr(field_text(json_array_get(frames, i), "filename"), "/lib/python"))
            return i;
    }
    return 0;
}
