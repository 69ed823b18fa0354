/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The keeper is the small process beside a mesh's srun. It opens the mesh at the job's controller,
 * starts that controller whenever there is none, and prints what it has to say. */
#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <termios.h>
#include <unistd.h>

#include "common/os/file.h"
#include "common/text/units.h"
#include "common/wire/field.h"
#include "plugin/client/reconnect.h"
#include "plugin/helper/union.h"
#include "plugin/proto/helper.h"
#include "plugin/proto/ticket.h"
#include "plugin/proto/variables.h"
#include "plugin/slurm/conf.h"
#include "plugin/slurm/job_status.h"
#include "plugin/slurm/step.h"

#define CLOSE_TIMEOUT (8 * SECOND)

struct keeper {
    const char *job;
    struct ticket ticket;
    struct reconnect *reconnect;
    int64_t epoch;
    bool own_job;
    bool told_of_revival;
};

/* Under --pty the terminal is raw, and a bare newline would not return to the margin. */
static void print_lines(const char *lines)
{
    struct termios modes;
    bool raw = tcgetattr(STDERR_FILENO, &modes) == 0 && !(modes.c_oflag & OPOST);
    struct text text = {0};

    for (const char *c = lines; *c; c++)
        text_add(&text, "%s%c", raw && *c == '\n' ? "\r" : "", *c);
    file_write_all(STDERR_FILENO, text.data, text.length);
    text_clear(&text);
}

static void say(const struct keeper *keeper, const char *what, const char *why)
{
    char line[KEEPER_LINE_MAX];

    snprintf(line, sizeof(line), "mesh %s: %s%s\n", keeper->ticket.name, what, why);
    print_lines(line);
}

__attribute__((format(printf, 2, 3))) static void tell_srun(char kind, const char *format, ...)
{
    char line[KEEPER_LINE_MAX] = {kind};
    va_list args;

    va_start(args, format);
    vsnprintf(line + 1, sizeof(line) - 1, format, args);
    va_end(args);
    send(KEEPER_FD, line, strlen(line), MSG_NOSIGNAL);
}

static void issue_ticket(struct keeper *keeper)
{
    struct ticket *ticket = &keeper->ticket;
    struct text text = {0};
    struct site site;

    if (keeper->reconnect) {
        const struct session *session = reconnect_session(keeper->reconnect);

        conf_site(&site);
        site_clear(&site);
        ticket->tracked = true;
        ticket->identity = *session_identity(session);
        ticket->port = session_port(session);
        ticket->ports = site.ports;
        snprintf(ticket->controller, sizeof(ticket->controller), "%s", session_host(session));
        snprintf(ticket->munge_socket, sizeof(ticket->munge_socket), "%s", conf_munge_socket());
    }
    ticket_encode(ticket, &text);
    tell_srun(KEEPER_TICKET, "%s", text_string(&text));
    text_clear(&text);
}

static void find_master(struct ticket *ticket, json_t *layout)
{
    const char *node;
    json_t *ranks;

    json_object_foreach(layout, node, ranks) {
        if (json_string_value(ranks)[0] == '0')
            conf_node_address(node, ticket->master, sizeof(ticket->master), NULL);
    }
}

static json_t *load_layout(const struct ticket *ticket, struct error *error)
{
    const char *chosen = getenv(ENV_JOINED);
    struct text parts = {0};
    struct text roles = {0};

    if (!chosen)
        return step_layout(ticket->identity.job, ticket->step, error);

    json_t *layout =
        union_layout(ticket->identity.job, ticket->step, chosen, &parts, &roles, error);

    if (layout) {
        tell_srun(KEEPER_VARIABLE, ENV_PARTS "=%s", text_string(&parts));
        tell_srun(KEEPER_VARIABLE, ENV_ROLES "=%s", text_string(&roles));
    }
    text_clear(&parts);
    text_clear(&roles);
    return layout;
}

/* Returns -1 if the mesh is refused. If it merely cannot be tracked, or if nobody asked for it, the
 * ranks run all the same. */
static int open_mesh(struct keeper *keeper, char **argv, const struct settings *settings)
{
    struct ticket *ticket = &keeper->ticket;
    struct error error;
    json_t *layout = load_layout(ticket, &error);
    json_t *reply = NULL;
    bool passive = strcmp(argv[6], "passive") == 0;

    if (layout) {
        json_t *greeting = json_pack(
            "{ss ss sI sI ss sb sb sb so}", "type", "open", "token", keeper->ticket.token, "step",
            (json_int_t)ticket->step, "attempt", (json_int_t)ticket->attempt, "settings",
            getenv(ENV_SETTINGS), "passive", passive, "alone", keeper->own_job, "launched",
            strcmp(argv[7], "launched") == 0, "layout", layout);

        if (settings_number(settings, SETTING_ENV) == RANK_ENV_TORCH && !passive)
            find_master(ticket, layout);
        keeper->reconnect =
            reconnect_open(keeper->job, (pid_t)strtol(argv[5], NULL, 10), greeting, &reply, &error);
    }
    if (reply) {
        snprintf(ticket->name, sizeof(ticket->name), "%s", field_text(reply, "name"));
        keeper->epoch = field_number(reply, "epoch");
        json_decref(reply);
    } else if (layout && errno == EINVAL && !passive) {
        tell_srun(KEEPER_REFUSAL, "%s", error.text);
        return -1;
    } else {
        say(keeper, "the ranks run untracked: ", error.text);
    }
    issue_ticket(keeper);
    return 0;
}

static void handle(struct keeper *keeper, json_t *message)
{
    if (field_is(message, "type", "say")) {
        print_lines(field_text(message, "text"));
    } else if (field_is(message, "type", "quit")) {
        /* Left to srun's clean-up, its own job would end as cancelled. */
        if (keeper->own_job)
            job_complete(keeper->ticket.identity.job, (int)field_number(message, "exit_code"),
                         NULL);
        tell_srun(KEEPER_QUIT, "%" PRId64, field_number(message, "exit_code"));
    } else if (field_is(message, "type", "greeted") && !keeper->told_of_revival &&
               field_number(message, "epoch") != keeper->epoch) {
        say(keeper, "the job's controller died and was started again; the ranks run on", "");
        keeper->told_of_revival = true;
    }
    json_decref(message);
}

/* Returns the code for srun. */
static int64_t keep(struct keeper *keeper)
{
    struct error error;
    json_t *message;
    char word;

    while ((message = reconnect_receive(keeper->reconnect, KEEPER_FD, INT64_MAX)))
        handle(keeper, message);

    bool killed = recv(KEEPER_FD, &word, 1, 0) <= 0;
    json_t *request = json_pack("{ss ss sI}", "type", "close", "token", keeper->ticket.token,
                                "attempt", (json_int_t)keeper->ticket.attempt);
    json_t *reply = reconnect_call(keeper->reconnect, request, CLOSE_TIMEOUT, &error);
    int64_t code = field_number(reply, "exit_code");

    while (reply && (message = reconnect_receive(keeper->reconnect, -1, 0)))
        handle(keeper, message);
    if (!reply && !killed && !keeper->told_of_revival)
        say(keeper, "its record may lack the end: ", error.text);
    json_decref(reply);
    return code;
}

int main(int argc, char **argv)
{
    struct settings settings = {0};
    const char *encoded = getenv(ENV_SETTINGS);

    if (argc != 8 || !encoded || settings_decode(&settings, encoded, NULL) < 0) {
        fputs("smesh-keeper is started by srun --mesh, and not by hand\n", stderr);
        return 2;
    }

    const char *name = settings_text(&settings, SETTING_NAME);
    struct keeper keeper = {
        .job = argv[1],
        .own_job = strcmp(argv[5], "0") != 0,
        .ticket = {.identity.job = (uint32_t)strtoul(argv[1], NULL, 10),
                   .step = (uint32_t)strtoul(argv[2], NULL, 10),
                   .attempt = (uint32_t)strtoul(argv[4], NULL, 10)},
    };

    snprintf(keeper.ticket.token, sizeof(keeper.ticket.token), "%s", argv[3]);
    snprintf(keeper.ticket.name, sizeof(keeper.ticket.name), "%s", name && *name ? name : argv[2]);

    bool kept = open_mesh(&keeper, argv, &settings) == 0 && keeper.reconnect;

    tell_srun(KEEPER_DONE, "%" PRId64, kept ? keep(&keeper) : 0);
    reconnect_close(keeper.reconnect);
    settings_clear(&settings);
    return 0;
}
