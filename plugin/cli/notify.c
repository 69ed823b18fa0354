/* SPDX-License-Identifier: GPL-2.0-or-later */
/* smesh notify: sends an sd_notify message from a rank to its agent. */
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/os/abstract.h"
#include "common/text/text.h"
#include "plugin/cli/commands.h"
#include "plugin/proto/variables.h"

#define MESSAGE_MAX 4096
#define SEND_TIMEOUT_S 1

/* A rank's script may run under `set -e`, so do not fail if the mesh has no agent. */
static int deliver(const struct text *message)
{
    const char *name = getenv(ENV_NOTIFY_SOCKET);

    if (!name || *name != '@')
        return getenv(ENV_MESH_RUN)
                   ? EXIT_YES
                   : command_fail(EXIT_NO,
                                  "this is not a rank of a mesh: start it with srun --mesh");

    int fd = abstract_connect(name + 1, SOCK_DGRAM);

    if (fd >= 0) {
        setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){.tv_sec = SEND_TIMEOUT_S},
                   sizeof(struct timeval));
        send(fd, message->data, message->length, 0);
        close(fd);
    }
    return EXIT_YES;
}

static int run(const struct command_args *args)
{
    struct text message = {0};
    int status = EXIT_YES;

    for (int i = 0; i < args->operand_count && status == EXIT_YES; i++) {
        const char *word = args->operands[i];

        if (*word == '=' || !strchr(word, '='))
            status = command_fail(
                EXIT_USAGE, "%s is not KEY=VALUE: write it like READY=1 or STATUS=text", word);
        /* A newline in a value would start another assignment. */
        for (; *word; word++)
            text_add(&message, "%c", *word == '\n' ? ' ' : *word);
        text_add(&message, "\n");
    }
    if (status == EXIT_YES && message.length > MESSAGE_MAX)
        status =
            command_fail(EXIT_USAGE, "the message is too long: the limit is %d bytes", MESSAGE_MAX);
    if (status == EXIT_YES)
        status = deliver(&message);
    text_clear(&message);
    return status;
}

const struct command notify_command = {
    .name = "notify",
    .operands = "KEY=VALUE...",
    .summary = "From inside a rank: send READY=1, WATCHDOG=1, STATUS=TEXT or STOPPING=1",
    .least_operands = 1,
    .most_operands = MESSAGE_MAX,
    .flags = (const struct flag[]){{0}},
    .run = run,
};
