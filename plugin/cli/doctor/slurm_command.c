/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/cli/doctor/slurm_command.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/os/clock.h"
#include "common/os/spawn.h"
#include "common/text/prefix.h"

#define TIMEOUT (15 * SECOND)
#define GRACE (5 * SECOND)
#define OUTPUT_MAX (64 << 20)
#define ERROR_MARK "error: "
#define ERROR_SHOWN 199

/* A line that starts with '{' is a node's finding, and not an error of Slurm's. */
static int check_exit(const char *name, bool in_time, int status, const char *output,
                      struct error *error)
{
    if (!in_time)
        return error_set(error, "%s got no answer in time", name);
    for (const char *line = output; status != 0 && *line; line = skip_line(line)) {
        const char *end = strchrnul(line, '\n');
        const char *mark = memmem(line, (size_t)(end - line), ERROR_MARK, strlen(ERROR_MARK));

        if (mark && *line != '{') {
            mark += strlen(ERROR_MARK);
            return error_set(error, "%s failed: %.*s", name, (int)MIN(end - mark, ERROR_SHOWN),
                             mark);
        }
    }
    return status == 0 ? 0 : error_set(error, "%s failed", name);
}

char *slurm_command_run(const char *const *argv, struct error *error)
{
    struct text output = {0};
    int status = spawn_capture((char *const *)argv, true, TIMEOUT, OUTPUT_MAX, &output);

    /* With SIGCHLD ignored there is no wait status. */
    if (status < 0 && errno == ECHILD)
        status = 0;
    if (status < 0 && errno != ETIMEDOUT)
        error_errno(error, "cannot run %s", argv[0]);
    else if (output.failed)
        error_set(error, "out of memory");
    else if (check_exit(argv[0], status >= 0, status, text_string(&output), error) == 0)
        return text_take(&output);
    text_clear(&output);
    return NULL;
}

int slurm_command_start(struct slurm_command *command, const char *const *argv, struct error *error)
{
    posix_spawn_file_actions_t actions;
    int input[2] = {-1, -1}; /* sockets, which can be written without the risk of SIGPIPE */
    int output[2] = {-1, -1};
    int failure;

    *command = (struct slurm_command){.name = argv[0]};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, input) < 0 ||
        pipe2(output, O_CLOEXEC) < 0) {
        failure = errno;
    } else {
        posix_spawn_file_actions_init(&actions);
        posix_spawn_file_actions_adddup2(&actions, input[0], STDIN_FILENO);
        posix_spawn_file_actions_adddup2(&actions, output[1], STDOUT_FILENO);
        posix_spawn_file_actions_adddup2(&actions, output[1], STDERR_FILENO);
        failure =
            posix_spawnp(&command->pid, argv[0], &actions, NULL, (char *const *)argv, environ);
        posix_spawn_file_actions_destroy(&actions);
    }
    close(input[0]);
    close(output[1]);
    command->input = input[1];
    command->output = output[0];
    if (!failure)
        return 0;
    close(command->input);
    close(command->output);
    return error_set(error, "cannot run %s: %s", argv[0], strerror(failure));
}

static bool read_more(struct slurm_command *command, int64_t deadline)
{
    struct pollfd output = {command->output, POLLIN, 0};
    char bytes[4096];

    if (command->output < 0 || command->buffer.length > OUTPUT_MAX ||
        TEMP_FAILURE_RETRY(poll(&output, 1, clock_poll_timeout(deadline))) <= 0)
        return false;

    ssize_t count = read(command->output, bytes, sizeof(bytes));

    if (count > 0) {
        text_add_bytes(&command->buffer, bytes, (size_t)count);
        return !command->buffer.failed;
    }
    close(command->output);
    command->output = -1;
    return false;
}

const char *slurm_command_read_line(struct slurm_command *command, int64_t deadline)
{
    size_t start = command->offset;
    const char *end;

    while (!(end = memchr(text_string(&command->buffer) + start, '\n',
                          command->buffer.length - start))) {
        if (!read_more(command, deadline))
            return NULL;
    }
    command->offset = (size_t)(end + 1 - command->buffer.data);
    return command->buffer.data + start;
}

/* Returns whether its output ended in time. */
static bool drain(struct slurm_command *command, int64_t deadline)
{
    while (slurm_command_read_line(command, deadline))
        continue;
    return command->output < 0;
}

int slurm_command_finish(struct slurm_command *command, int64_t deadline, struct error *error)
{
    int status = 0;

    close(command->input);

    bool in_time = drain(command, deadline);

    /* Send SIGTERM first, so that srun releases its allocation. */
    if (!in_time && kill(command->pid, SIGTERM) == 0 && !drain(command, clock_steady() + GRACE)) {
        kill(command->pid, SIGKILL);
        close(command->output);
    }
    waitpid(command->pid, &status, 0);

    int result = check_exit(command->name, in_time, status, text_string(&command->buffer), error);

    text_clear(&command->buffer);
    return result;
}
