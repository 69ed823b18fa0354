/* SPDX-License-Identifier: GPL-2.0-or-later */
/* `smesh-helper mesh` runs beside a mesh's srun. It opens the mesh at the job's controller, starts
 * a controller whenever there is none, and prints the controller's messages. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <termios.h>
#include <unistd.h>

#include "common/os/file.h"
#include "common/pool/bundle_list.h"
#include "common/text/units.h"
#include "common/wire/field.h"
#include "plugin/client/reconnect.h"
#include "plugin/helper/modes.h"
#include "plugin/proto/helper.h"
#include "plugin/proto/messages.h"
#include "plugin/proto/ticket.h"
#include "plugin/proto/variables.h"
#include "plugin/slurm/conf.h"
#include "plugin/slurm/hosts.h"
#include "plugin/slurm/job.h"
#include "plugin/slurm/step.h"

#define CLOSE_TIMEOUT (8 * SECOND)

struct helper {
    const char *job;
    pid_t owner_pid;
    bool passive;
    bool launched;
    struct ticket ticket;
    struct reconnect *reconnect; /* NULL if the mesh is not tracked */
    int64_t epoch;               /* of the controller that opened the mesh */
    bool reported_restart;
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

static void print_warning(const struct helper *helper, const char *what, const char *why)
{
    struct text line = {0};

    text_add(&line, "mesh %s: %s%s\n", helper->ticket.name, what, why);
    print_lines(text_string(&line));
    text_clear(&line);
}

static void send_ticket(struct helper *helper)
{
    struct ticket *ticket = &helper->ticket;
    struct text text = {0};
    struct site site;

    if (helper->reconnect) {
        const struct endpoint *endpoint = session_endpoint(reconnect_session(helper->reconnect));

        conf_site(&site);
        site_clear(&site);
        ticket->tracked = true;
        ticket->identity = endpoint->identity;
        ticket->port = endpoint->port;
        ticket->ports = site.ports;
        snprintf(ticket->controller, sizeof(ticket->controller), "%s", endpoint->host);
        snprintf(ticket->munge_socket, sizeof(ticket->munge_socket), "%s", conf_munge_socket());
    }
    ticket_encode(ticket, &text);
    helper_packet_send(HELPER_FD, HELPER_TICKET, "%s", text_string(&text));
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

/* A node that an earlier component also has is named "NODE+GROUP". Returns the component's number
 * of ranks. */
static uint32_t add_nodes(json_t *layout, const json_t *component, uint32_t first)
{
    json_t *nodes = json_object_get(component, "layout");
    struct rankset ranks = {0};
    uint32_t count = 0;
    const char *node;
    json_t *value;

    json_object_foreach(nodes, node, value) {
        char qualified[300];

        rankset_parse(&ranks, field_text(nodes, node), NULL);
        count += rankset_size(&ranks);
        for (size_t i = 0; i < ranks.count; i++) {
            ranks.ranges[i].first += first;
            ranks.ranges[i].last += first;
        }
        snprintf(qualified, sizeof(qualified), "%s+%" PRId64, node,
                 field_number(component, "group"));
        json_object_set_new(layout, json_object_get(layout, node) ? qualified : node,
                            field_from_ranks(&ranks));
    }
    rankset_clear(&ranks);
    return count;
}

/* Components may share a role. `by_role` maps each role to its {ranks, nodes}. */
static void add_to_role(json_t *by_role, const json_t *component, const char *group_roles,
                        uint32_t first, uint32_t count)
{
    int64_t group = field_number(component, "group");
    char role[ROLE_SIZE];
    char key[32];

    snprintf(key, sizeof(key), " %" PRId64 "=", group);
    group_roles = strstr(group_roles, key);
    if (group_roles)
        snprintf(role, sizeof(role), "%.*s", (int)strcspn(group_roles + strlen(key), " "),
                 group_roles + strlen(key));
    else
        snprintf(role, sizeof(role), "group%" PRId64, group);
    if (!json_object_get(by_role, role))
        json_object_set_new(by_role, role, json_pack("{s{}}", "nodes"));

    json_t *entry = json_object_get(by_role, role);

    field_add_ranks(entry, "ranks", first, first + count - 1);
    json_object_update(json_object_get(entry, "nodes"), json_object_get(component, "layout"));
}

/* Clears `value`. */
static void send_variable(const char *name, struct text *value)
{
    helper_packet_send(HELPER_FD, HELPER_VARIABLE, "%s=%s", name, text_string(value));
    text_clear(value);
}

/* Merges the components of a heterogeneous step into one layout, and sends srun ENV_HET_COMPONENTS
 * and ENV_ROLES. `group_roles` is the value of ENV_HET_ROLES. */
static json_t *merge_components(const struct ticket *ticket, const char *group_roles,
                                struct error *error)
{
    json_t *components = step_components(ticket->identity.job, ticket->step, error);

    if (!components)
        return NULL;

    json_t *layout = json_object();
    json_t *by_role = json_object();
    struct text component_list = {0};
    struct text role_list = {0};
    uint32_t first = 0;
    const char *role;
    json_t *value;

    for (size_t i = 0; i < json_array_size(components); i++) {
        const json_t *component = json_array_get(components, i);
        const json_t *nodes = json_object_get(component, "layout");
        uint32_t count = add_nodes(layout, component, first);

        text_add(&component_list, "%" PRId64 " %" PRId64 " %" PRIu32 " %zu ",
                 field_number(component, "job"), field_number(component, "group"), count,
                 json_object_size(nodes));
        hosts_format(nodes, &component_list);
        text_add(&component_list, ";");
        add_to_role(by_role, component, group_roles, first, count);
        first += count;
    }
    json_object_foreach(by_role, role, value) {
        text_add(&role_list, "%s %s ", role, field_text(value, "ranks"));
        hosts_format(json_object_get(value, "nodes"), &role_list);
        text_add(&role_list, ";");
    }
    send_variable(ENV_HET_COMPONENTS, &component_list);
    send_variable(ENV_ROLES, &role_list);
    json_decref(by_role);
    json_decref(components);
    return layout;
}

/* Sends srun the ticket, or the controller's refusal. The ranks also get a ticket, and run
 * untracked, if the controller cannot be reached or refuses a passive mesh. */
static void open_mesh(struct helper *helper, const struct settings *settings)
{
    struct ticket *ticket = &helper->ticket;
    struct error error;
    const char *group_roles = getenv(ENV_HET_ROLES);
    json_t *layout = group_roles ? merge_components(ticket, group_roles, &error)
                                 : step_layout(ticket->identity.job, ticket->step, &error);
    json_t *reply = NULL;
    struct msg_opened opened;

    if (layout) {
        if (settings_number(settings, SETTING_ENV) == RANK_ENV_TORCH && !helper->passive)
            find_master(ticket, layout);

        json_t *request = MESSAGE_PACK(open, .token = ticket->token, .step = ticket->step,
                                       .attempt = ticket->attempt, .settings = getenv(ENV_SETTINGS),
                                       .passive = helper->passive, .owns_job = helper->owner_pid,
                                       .launched = helper->launched, .layout = layout);

        helper->reconnect = reconnect_open(helper->job, helper->owner_pid, request, &reply, &error);
        if (!reply && errno == EINVAL && !helper->passive) {
            helper_packet_send(HELPER_FD, HELPER_ERROR, "%s", error.text);
            return;
        }
    }
    if (reply && MESSAGE_UNPACK(opened, reply, &opened, &error) == 0) {
        snprintf(ticket->name, sizeof(ticket->name), "%s", opened.name);
        helper->epoch = opened.epoch;
    } else {
        print_warning(helper, "the ranks run untracked: ", error.text);
        reconnect_close(helper->reconnect);
        helper->reconnect = NULL;
    }
    json_decref(reply);
    send_ticket(helper);
}

static void end_srun(const struct helper *helper, int exit_code)
{
    /* srun's own clean-up would end its job as cancelled. */
    if (helper->owner_pid)
        job_complete(helper->ticket.identity.job, exit_code, NULL);
    helper_packet_send(HELPER_FD, HELPER_QUIT, "%d", exit_code);
}

/* Takes the reference to `json`. Ignores a type that a later release may have added. */
static void handle_message(struct helper *helper, json_t *json)
{
    struct error error = {""};
    union message message;

    if (message_is(json, &msg_print)) {
        if (MESSAGE_UNPACK(print, json, &message.print, &error) == 0)
            print_lines(message.print.text);
    } else if (message_is(json, &msg_quit)) {
        if (MESSAGE_UNPACK(quit, json, &message.quit, &error) == 0)
            end_srun(helper, (int)message.quit.exit_code);
    } else if (reconnect_is_reopened(json)) {
        if (MESSAGE_UNPACK(opened, json, &message.opened, &error) == 0 &&
            message.opened.epoch != helper->epoch && !helper->reported_restart) {
            print_warning(helper,
                          "the job's controller died and was started again; the ranks run on", "");
            helper->reported_restart = true;
        }
    }
    if (*error.text)
        print_warning(helper, "", error.text);
    json_decref(json);
}

/* Handles messages until srun exits, and closes the mesh. Returns the exit code for srun, or 0. */
static int64_t follow_mesh(struct helper *helper)
{
    struct helper_packet packet;
    struct msg_closed closed = {0};
    struct error error;
    json_t *message;

    while ((message = reconnect_receive(helper->reconnect, HELPER_FD, INT64_MAX)))
        handle_message(helper, message);

    bool srun_killed = !helper_packet_receive(HELPER_FD, &packet, -1);
    json_t *request =
        MESSAGE_PACK(close, .token = helper->ticket.token, .attempt = helper->ticket.attempt);
    json_t *reply = reconnect_call(helper->reconnect, request, CLOSE_TIMEOUT, &error);
    bool failed = !reply || MESSAGE_UNPACK(closed, reply, &closed, &error) < 0;

    while (reply && (message = reconnect_receive(helper->reconnect, -1, 0)))
        handle_message(helper, message);
    if (failed && !srun_killed && !helper->reported_restart)
        print_warning(helper, "its record may lack the end: ", error.text);
    json_decref(reply);
    return closed.exit_code;
}

int mesh_main(int argc, char **argv)
{
    struct settings settings = {0};
    const char *encoded = getenv(ENV_SETTINGS);

    if (argc != 7 || !encoded || settings_decode(&settings, encoded, NULL) < 0)
        return EXIT_USAGE;

    const char *name = settings_text(&settings, SETTING_NAME);
    struct helper helper = {
        .job = argv[0],
        .ticket = {.identity.job = (uint32_t)strtoul(argv[0], NULL, 10),
                   .step = (uint32_t)strtoul(argv[1], NULL, 10),
                   .attempt = (uint32_t)strtoul(argv[3], NULL, 10)},
        .owner_pid = (pid_t)strtol(argv[4], NULL, 10),
        .passive = strcmp(argv[5], "passive") == 0,
        .launched = strcmp(argv[6], "launched") == 0,
    };

    snprintf(helper.ticket.token, sizeof(helper.ticket.token), "%s", argv[2]);
    snprintf(helper.ticket.name, sizeof(helper.ticket.name), "%s", name && *name ? name : argv[1]);
    open_mesh(&helper, &settings);
    helper_packet_send(HELPER_FD, HELPER_DONE, "%" PRId64,
                       helper.reconnect ? follow_mesh(&helper) : 0);
    reconnect_close(helper.reconnect);
    settings_clear(&settings);
    return 0;
}
