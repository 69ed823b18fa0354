/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/cli/doctor/tool.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/os/clock.h"

#define TIMEOUT (15 * SECOND)
#define GRACE (5 * SECOND)
#define OUTPUT_MAX (64 << 20)
#define ERROR_MARK "error: "

int tool_start(struct tool *tool, const char *const *argv, struct error *error)
{
    posix_spawn_file_actions_t actions;
    int input[2] = {-1, -1}; /* sockets, which can be written without the risk of SIGPIPE */
    int output[2] = {-1, -1};
    int failure;

    *tool = (struct tool){.name = argv[0]};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, input) < 0 ||
        pipe2(output, O_CLOEXEC) < 0) {
        failure = errno;
    } else {
        posix_spawn_file_actions_init(&actions);
        posix_spawn_file_actions_adddup2(&actions, input[0], STDIN_FILENO);
        posix_spawn_file_actions_adddup2(&actions, output[1], STDOUT_FILENO);
        posix_spawn_file_actions_adddup2(&actions, output[1], STDERR_FILENO);
        failure = posix_spawnp(&tool->pid, argv[0], &actions, NULL, (char *const *)argv, environ);
        posix_spawn_file_actions_destroy(&actions);
    }
    close(input[0]);
    close(output[1]);
    tool->input = input[1];
    tool->output = output[0];
    if (!failure)
        return 0;
    close(tool->input);
    close(tool->output);
    return error_set(error, "cannot run %s: %s", argv[0], strerror(failure));
}

static bool read_more(struct tool *tool, int64_t deadline)
{
    struct pollfd output = {tool->output, POLLIN, 0};
    char bytes[4096];

    if (tool->output < 0 || tool->said.length > OUTPUT_MAX ||
        TEMP_FAILURE_RETRY(poll(&output, 1, clock_poll_timeout(deadline))) <= 0)
        return false;

    ssize_t count = read(tool->output, bytes, sizeof(bytes));

    if (count > 0) {
        text_add_bytes(&tool->said, bytes, (size_t)count);
        return !tool->said.failed;
    }
    close(tool->output);
    tool->output = -1;
    return false;
}

const char *tool_line(struct tool *tool, int64_t deadline)
{
    const char *end;

    while (!(end = memchr(text_string(&tool->said) + tool->taken, '\n',
                          tool->said.length - tool->taken))) {
        if (!read_more(tool, deadline))
            return NULL;
    }
    tool->said.data[end - tool->said.data] = '\0';

    const char *line = tool->said.data + tool->taken;
    const char *mark = *line == '{' ? NULL : strstr(line, ERROR_MARK);

    tool->taken = (size_t)(end + 1 - tool->said.data);
    if (mark && !*tool->complaint)
        snprintf(tool->complaint, sizeof(tool->complaint), "%s", mark + strlen(ERROR_MARK));
    return line;
}

/* Returns whether its output ended in time. */
static bool drain(struct tool *tool, int64_t deadline)
{
    while (tool_line(tool, deadline))
        continue;
    return tool->output < 0;
}

int tool_finish(struct tool *tool, int64_t deadline, struct error *error)
{
    int status = 0;

    close(tool->input);

    bool in_time = drain(tool, deadline);

    /* SIGTERM first, on which srun gives back its allocation. */
    if (!in_time && kill(tool->pid, SIGTERM) == 0 && !drain(tool, clock_steady() + GRACE)) {
        kill(tool->pid, SIGKILL);
        close(tool->output);
    }
    waitpid(tool->pid, &status, 0);
    text_clear(&tool->said);
    if (!in_time)
        return error_set(error, "%s got no answer in time", tool->name);
    if (status != 0)
        return error_set(error, "%s failed%s%s", tool->name, *tool->complaint ? ": " : "",
                         tool->complaint);
    return 0;
}

char *tool_run(const char *const *argv, struct error *error)
{
    int64_t deadline = clock_steady() + TIMEOUT;
    struct text output = {0};
    struct tool tool;

    if (tool_start(&tool, argv, error) < 0)
        return NULL;
    for (const char *line; (line = tool_line(&tool, deadline));)
        text_add(&output, "%s\n", line);
    text_add(&output, "\n");
    if (tool_finish(&tool, deadline, error) < 0) {
        text_clear(&output);
        return NULL;
    }

    char *taken = text_take(&output);

    if (!taken)
        error_set(error, "out of memory");
    return taken;
}
