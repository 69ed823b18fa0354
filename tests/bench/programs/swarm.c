/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Plays one srun of any size to a job's real controller: its helper, and an agent for each node.
 *
 *     swarm JOB NODES RANKS-EACH [SETTING=VALUE...]
 *
 * It prints "open" when the mesh is, and then what the controller has to say. It reads lines:
 *
 *     start                  all agents connect at once, and their ranks run
 *     fail FIRST LAST FILE   those ranks exit with 1, after writing that file to stderr
 *
 * At the end of the input the other ranks exit with 0, and the mesh is closed. */
#include <err.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/options/settings.h"
#include "common/os/file.h"
#include "common/os/process.h"
#include "common/text/units.h"
#include "common/wire/field.h"
#include "plugin/client/reconnect.h"
#include "plugin/slurm/conf.h"
#include "tests/bench/programs/fake_agents.h"

/* The agents are dealt out to processes, so that the controller runs out of descriptors first. */
#define GROUPS_MAX 2

struct swarm {
    struct agents_plan plan;
    struct reconnect *reconnect;
    int orders[GROUPS_MAX];
    int alive; /* a pipe that ends with the last group */
};

static uint32_t number(const char *word)
{
    char *end = NULL;
    unsigned long value = word ? strtoul(word, &end, 10) : 0;

    if (!word || end == word || *end != '\0' || value > UINT32_MAX)
        errx(2, "a number is missing");
    return (uint32_t)value;
}

static json_t *encode_settings(char **words)
{
    struct settings settings = {0};
    struct text encoded = {0};
    struct error error = {"is not SETTING=VALUE"};

    for (; *words; words++) {
        char *value = *words;
        enum setting setting = setting_find(strsep(&value, "="));

        if (setting == SETTING_COUNT || !value ||
            settings_set(&settings, setting, value, ORIGIN_FLAG, &error) < 0)
            errx(2, "%s: %s", *words, error.text);
    }
    settings_encode(&settings, &encoded);

    json_t *text = json_string(text_string(&encoded));

    settings_clear(&settings);
    text_clear(&encoded);
    return text;
}

static json_t *lay_out(const struct agents_plan *plan)
{
    json_t *layout = json_object();
    uint32_t each = plan->ranks_each;
    char name[16];

    for (uint32_t i = 0; i < plan->node_count; i++) {
        snprintf(name, sizeof(name), "sim%u", i);
        json_object_set_new(layout, name, json_sprintf("%u-%u", i * each, (i + 1) * each - 1));
    }
    return layout;
}

static void open_mesh(struct swarm *swarm, const char *job, char **settings)
{
    struct agents_plan *plan = &swarm->plan;
    struct error error;
    json_t *reply;

    snprintf(plan->token, sizeof(plan->token), "%032x", getpid());

    json_t *greeting =
        json_pack("{ss ss si si so so}", "type", "open", "token", plan->token, "step", getpid(),
                  "attempt", 0, "settings", encode_settings(settings), "layout", lay_out(plan));

    if (!(swarm->reconnect = reconnect_open(job, 0, greeting, &reply, &error)))
        errx(1, "%s", error.text);
    json_decref(reply);
    plan->auth.identity = session_endpoint(reconnect_session(swarm->reconnect))->identity;
    plan->port = session_endpoint(reconnect_session(swarm->reconnect))->port;
    snprintf(plan->auth.munge_socket, sizeof(plan->auth.munge_socket), "%s", conf_munge_socket());
}

static void start_groups(struct swarm *swarm)
{
    struct agents_plan *plan = &swarm->plan;
    int alive[2];
    int orders[2];

    plan->stride = plan->node_count < GROUPS_MAX ? plan->node_count : GROUPS_MAX;
    if (pipe(alive) < 0)
        err(1, "pipe");
    for (plan->first = 0; plan->first < plan->stride; plan->first++) {
        pid_t pid = pipe(orders) < 0 ? -1 : fork();

        if (pid < 0)
            err(1, "cannot start the agents");
        if (pid == 0) {
            dup2(orders[0], STDIN_FILENO);
            dup2(alive[1], STDOUT_FILENO);
            process_close_from(STDERR_FILENO + 1);
            agents_run(plan, STDIN_FILENO);
            _exit(0);
        }
        close(orders[0]);
        swarm->orders[plan->first] = orders[1];
    }
    close(alive[1]);
    swarm->alive = alive[0];
}

static void run_command(const struct swarm *swarm, char *line)
{
    const char *verb = strsep(&line, " \n");
    struct agents_order order = {.verb = AGENTS_START};
    struct error error = {"a file is missing"};

    if (strcmp(verb, "fail") == 0) {
        order.verb = AGENTS_FAIL;
        order.first_rank = number(strsep(&line, " "));
        order.last_rank = number(strsep(&line, " "));

        char *tail = line ? file_read(strsep(&line, "\n"), sizeof(order.tail), NULL, &error) : NULL;

        if (!tail)
            errx(2, "%s", error.text);
        snprintf(order.tail, sizeof(order.tail), "%s", tail);
        free(tail);
    } else if (strcmp(verb, "start") != 0) {
        errx(2, "%s is not an order", verb);
    }
    for (uint32_t i = 0; i < swarm->plan.stride; i++)
        file_write_all(swarm->orders[i], &order, sizeof(order));
}

/* Prints what the controller says, until `wake` is readable or the deadline has come. */
static void relay(const struct swarm *swarm, int wake, int64_t deadline)
{
    for (json_t *message; (message = reconnect_receive(swarm->reconnect, wake, deadline));) {
        if (field_is(message, "type", "say"))
            fputs(field_text(message, "text"), stdout);
        json_decref(message);
    }
}

static void close_mesh(const struct swarm *swarm)
{
    struct error error;
    int status;

    for (uint32_t i = 0; i < swarm->plan.stride; i++)
        close(swarm->orders[i]);
    relay(swarm, swarm->alive, INT64_MAX);
    while (wait(&status) > 0) {
        if (status != 0)
            errx(1, "the agents have failed");
    }

    json_t *request =
        json_pack("{ss ss si}", "type", "close", "token", swarm->plan.token, "attempt", 0);
    json_t *reply = reconnect_call(swarm->reconnect, request, MINUTE, &error);

    if (!reply)
        errx(1, "%s", error.text);
    json_decref(reply);
    relay(swarm, -1, 0);
    reconnect_close(swarm->reconnect);
}

int main(int argc, char **argv)
{
    struct rlimit files;
    char line[4096];

    if (argc < 4)
        errx(2, "usage: swarm JOB NODES RANKS-EACH [SETTING=VALUE...]");

    struct swarm swarm = {.plan = {.node_count = number(argv[2]), .ranks_each = number(argv[3])}};

    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    signal(SIGPIPE, SIG_IGN);
    setvbuf(stdin, NULL, _IONBF, 0);
    setvbuf(stdout, NULL, _IOLBF, 0);
    open_mesh(&swarm, argv[1], argv + 4);
    start_groups(&swarm);
    puts("open");
    for (;;) {
        relay(&swarm, STDIN_FILENO, INT64_MAX);
        if (!fgets(line, sizeof(line), stdin))
            break;
        run_command(&swarm, line);
    }
    close_mesh(&swarm);
    return 0;
}
