/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "tests/sim/commands.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <utlist.h>

#include "common/status/rankset.h"
#include "common/wire/field.h"
#include "plugin/proto/messages.h"
#include "tests/sim/invariants.h"
#include "tests/sim/session.h"
#include "tests/sim/slurm.h"

#define CLOSE_TIMEOUT (8 * SECOND)
#define REQUEST_TIMEOUT (30 * SECOND)
#define ASK_AGAIN (5 * SECOND)
#define LAST_OUTPUT (500 * MILLISECOND)

static void begin_attempt(struct sim_run *run);

static void make_token(char token[SIM_TOKEN_SIZE])
{
    static unsigned count;

    snprintf(token, SIM_TOKEN_SIZE, "%032x", ++count);
}

static void parse_options(struct settings *settings, const char *options)
{
    char *copy = strdup(options ? options : "");
    struct error error = {""};

    for (char *rest = copy, *value; (value = strsep(&rest, " "));) {
        const char *key = strsep(&value, "=");

        if (*key && (!value || setting_find(key) == SETTING_COUNT ||
                     settings_set(settings, setting_find(key), value, ORIGIN_FLAG, &error) < 0))
            sim_fail("wrong option %s: %s", key, error.text);
    }
    free(copy);
}

static char *encode(const struct settings *settings)
{
    struct text text = {0};

    settings_encode(settings, &text);
    return text_take(&text);
}

/* Sets hosts[N] to the node of bundle N, and returns a bit for each CPU and GPU of the lease. */
static uint32_t read_placement(const json_t *lease, struct sim_host **hosts)
{
    uint32_t devices = 0;
    json_t *bundle;
    json_t *index;
    size_t b;
    size_t i;

    json_array_foreach(json_object_get(lease, "placement"), b, bundle) {
        hosts[b] = sim_node(field_text(bundle, "node"));

        int64_t first = (hosts[b] - sim_job.nodes) * (SIM_CPUS + SIM_GPUS);

        json_array_foreach(json_object_get(bundle, "cpus"), i, index)
            devices |= 1U << (first + json_integer_value(index));
        json_array_foreach(json_object_get(bundle, "gpus"), i, index)
            devices |= 1U << (first + SIM_CPUS + json_integer_value(index));
    }
    return devices;
}

static bool is_granted(const json_t *lease)
{
    return field_is(lease, "state", "granted") || field_is(lease, "state", "expired");
}

/* ---- The end of a run ---- */

static void end_run(struct sim_run *run)
{
    sim_trace("srun returns %d", run->exit_code);
    run->ended = true;
}

static void on_released(void *arg, const json_t *reply)
{
    struct sim_run *run = arg;

    sim_close_session(run->launcher);
    end_run(run);
}

static void release_mesh(struct sim_run *run)
{
    sim_call(run->launcher, MESSAGE_PACK(release, .token = run->token), REQUEST_TIMEOUT,
             on_released);
}

static void refuse_run(struct sim_run *run, const char *why)
{
    text_add(&run->printed, "srun: error: %s\n", why);
    run->exit_code = 1;
    release_mesh(run);
}

/* The rule of plugin/launcher, without its probes of nodes. */
static bool needs_restart(const struct sim_run *run, const json_t *view)
{
    const json_t *abort = json_object_get(view, "abort");

    if (!settings_restart(&run->settings) || run->exit_code == 0 || run->cancelled ||
        run->step_count > settings_number(&run->settings, SETTING_RESTARTS))
        return false;
    if (field_is(json_object_get(view, "verdict"), "kind", "failure") &&
        !settings_policy(&run->settings, SETTING_ON_FAILURE)->restarts)
        return false;
    return json_is_object(abort) ? field_is(abort, "by", "verdict")
                                 : json_is_object(json_object_get(view, "verdict"));
}

static void on_outcome(void *arg, const json_t *reply)
{
    struct sim_run *run = arg;
    const json_t *view = json_object_get(reply, "mesh");

    if (field_number(json_object_get(view, "abort"), "exit_code"))
        run->exit_code = (int)field_number(json_object_get(view, "abort"), "exit_code");
    if (!needs_restart(run, view)) {
        release_mesh(run);
        return;
    }
    for (int n = 0; n < SIM_NODES; n++)
        run->avoids[n] |= strstr(field_text(view, "lost"), sim_job.nodes[n].name) != NULL;
    begin_attempt(run);
}

/* ---- srun and its helper ---- */

static void on_closed(void *arg, const json_t *reply)
{
    struct sim_run *run = arg;

    if (field_number(reply, "exit_code"))
        run->exit_code = (int)field_number(reply, "exit_code");
    sim_close_session(run->helper);
    if (run->launcher)
        sim_call(run->launcher,
                 MESSAGE_PACK(outcome, .token = run->token, .attempt = sim_step_of(run)->attempt),
                 REQUEST_TIMEOUT, on_outcome);
    else
        end_run(run);
}

static void on_step_end(struct sim_step *step, int exit_code)
{
    struct sim_run *run = step->run;

    run->exit_code = exit_code;
    sim_call(run->helper, MESSAGE_PACK(close, .token = run->token, .attempt = step->attempt),
             CLOSE_TIMEOUT, on_closed);
}

static void kill_srun(struct sim_step *step, int exit_code)
{
    if (!step->ended) {
        sim_kill_step(step);
        on_step_end(step, exit_code);
    }
}

static void on_helper_message(void *arg, const json_t *message)
{
    struct sim_run *run = arg;

    if (message_is(message, &msg_print)) {
        text_add(&run->printed, "%s", field_text(message, "text"));
        sim_note_print(sim_step_of(run), field_text(message, "text"));
    } else if (message_is(message, &msg_quit)) {
        kill_srun(sim_step_of(run), (int)field_number(message, "exit_code"));
    }
}

static void on_opened(void *arg, const json_t *reply)
{
    struct sim_run *run = arg;
    struct sim_step *step = sim_step_of(run);

    if (*field_text(reply, "error")) {
        step->ended = true;
        sim_close_session(run->helper);
        refuse_run(run, field_text(reply, "error"));
        return;
    }
    sim_launch_step(step, on_step_end);
    if (run->cancelled)
        sim_scancel(run);
}

static json_t *layout_of(const struct sim_step *step)
{
    json_t *layout = json_object();

    for (uint32_t n = 0; n < step->node_count; n++) {
        struct rankset ranks = {0};

        for (uint32_t r = 0; r < step->size; r++) {
            if (step->ranks[r].stepd == &step->stepds[n])
                rankset_add(&ranks, r, r);
        }
        json_object_set_new(layout, step->stepds[n].host->name, field_from_ranks(&ranks));
        rankset_clear(&ranks);
    }
    return layout;
}

static void start_srun(struct sim_run *run, struct sim_host *const *hosts, uint32_t size,
                       uint32_t devices)
{
    struct sim_step *step = sim_create_step(run, hosts, size);
    char *settings = encode(&run->settings);
    char name[32];

    step->devices = devices;
    snprintf(name, sizeof(name), "srun %u", step->id);
    run->helper = sim_open_session(
        name,
        MESSAGE_PACK(open, .token = run->token, .step = step->id, .attempt = step->attempt,
                     .settings = settings, .owns_job = run->srun.owns_job,
                     .launched = run->launcher, .layout = layout_of(step)),
        on_opened, on_helper_message, run);
    free(settings);
}

/* Returns false if too few nodes are up. */
static bool start_srun_on_nodes(struct sim_run *run)
{
    const struct sim_srun *srun = &run->srun;
    struct sim_host *up[SIM_NODES];
    struct sim_host *hosts[SIM_RANKS_MAX];
    uint32_t count = 0;

    for (int n = 0; n < SIM_NODES; n++) {
        if (!sim_job.nodes[n].cut_off && !run->avoids[n])
            up[count++] = &sim_job.nodes[n];
    }
    if (count < srun->nodes)
        return false;
    for (uint32_t r = 0; r < srun->ranks; r++)
        hosts[r] = up[srun->cyclic ? r % srun->nodes : r * srun->nodes / srun->ranks];
    start_srun(run, hosts, srun->ranks, 0);
    return true;
}

/* ---- The launcher ---- */

static void ask_again(void *run)
{
    begin_attempt(run);
}

static bool any_is_down(struct sim_host *const *hosts, uint32_t count)
{
    while (count > 0 && !hosts[count - 1]->cut_off)
        count--;
    return count > 0;
}

static void on_lease_reply(void *arg, const json_t *reply)
{
    struct sim_run *run = arg;
    const json_t *lease = json_object_get(reply, "lease");
    struct sim_host *hosts[SIM_RANKS_MAX] = {0};
    uint32_t devices = read_placement(lease, hosts);
    uint32_t size = (uint32_t)json_array_size(json_object_get(lease, "placement"));

    if (is_granted(lease) && run->step_count > 0 && any_is_down(hosts, size))
        refuse_run(run, "a node of the lease is down");
    else if (is_granted(lease))
        start_srun(run, hosts, size, devices);
    else if (field_is(lease, "state", "waiting") && !run->cancelled)
        sim_arm(&run->lease_wait, ASK_AGAIN);
    else
        refuse_run(run, lease ? field_text(lease, "reason") : field_text(reply, "error"));
}

static void begin_attempt(struct sim_run *run)
{
    const char *bundles = settings_text(&run->settings, SETTING_BUNDLES);

    if (run->srun.lease)
        sim_call(run->launcher,
                 MESSAGE_PACK(lease_use, .token = run->token, .name = run->name,
                              .id = run->srun.lease->id),
                 REQUEST_TIMEOUT, on_lease_reply);
    else if (bundles)
        sim_call(run->launcher,
                 MESSAGE_PACK(lease_acquire, .token = run->token, .name = run->name,
                              .bundles = bundles,
                              .strategy = settings_text(&run->settings, SETTING_STRATEGY)),
                 REQUEST_TIMEOUT, on_lease_reply);
    else if (!start_srun_on_nodes(run))
        refuse_run(run, "too few nodes are up");
}

static void on_held(void *run, const json_t *reply)
{
    begin_attempt(run);
}

static void kill_stranded_srun(void *step)
{
    kill_srun(step, 1);
}

/* Whether the controller has ended the attempt while Slurm still waits for a node. */
static bool is_stranded(const json_t *view)
{
    const char *status;
    json_t *ranks;
    bool unfinished = *field_text(view, "lost");

    json_object_foreach(json_object_get(view, "ranks"), status, ranks)
        unfinished |= strcmp(status, "Stopped") != 0 && strcmp(status, "Failed") != 0;
    return unfinished && field_seconds(view, "ended");
}

static void on_launcher_message(void *arg, const json_t *message)
{
    struct sim_run *run = arg;
    struct sim_step *step = sim_step_of(run);

    if (message_is(message, &msg_lease_update) && run->lease_wait.armed)
        sim_arm(&run->lease_wait, 0);
    if (message_is(message, &msg_aborted) && step && step->launched &&
        field_number(message, "attempt") == step->attempt &&
        is_stranded(json_object_get(message, "mesh")))
        sim_after(sim_current, LAST_OUTPUT, kill_stranded_srun, step);
}

static void start_launcher(struct sim_run *run)
{
    char name[32];

    snprintf(name, sizeof(name), "launcher %s", run->name);
    run->launcher = sim_open_session(name, MESSAGE_PACK(hold, .token = run->token), on_held,
                                     on_launcher_message, run);
    run->lease_wait = (struct sim_timer){
        .owner = sim_session_process(run->launcher), .fire = ask_again, .arg = run};
}

struct sim_run *sim_srun(struct sim_srun srun)
{
    static unsigned count;
    struct sim_run *run = sim_alloc(sizeof(*run));

    srun.nodes = MAX(srun.nodes, 1);
    srun.ranks = MAX(srun.ranks, srun.nodes);
    run->srun = srun;
    make_token(run->token);
    snprintf(run->name, sizeof(run->name), "m%u", count++);
    sim_trace("srun --mesh=%s %s", run->name, srun.options ? srun.options : "");
    settings_set(&run->settings, SETTING_NAME, run->name, ORIGIN_FLAG, NULL);
    parse_options(&run->settings, srun.options);
    if (srun.lease)
        settings_set(&run->settings, SETTING_LEASE, srun.lease->id, ORIGIN_FLAG, NULL);
    LL_PREPEND(sim_runs, run);
    if (settings_restart(&run->settings) || srun.lease ||
        settings_text(&run->settings, SETTING_BUNDLES))
        start_launcher(run);
    else if (!start_srun_on_nodes(run))
        end_run(run);
    return run;
}

/* ---- smesh ---- */

static void on_smesh_reply(void *arg, const json_t *reply)
{
    struct sim_session **session = arg;

    sim_close_session(*session);
}

static void smesh(json_t *request)
{
    struct sim_session **session = sim_alloc(sizeof(*session));

    *session = sim_open_session("smesh", NULL, NULL, NULL, session);
    sim_call(*session, request, REQUEST_TIMEOUT, on_smesh_reply);
}

void sim_smesh_stop(struct sim_run *run, const char *ranks)
{
    struct rankset chosen = {0};

    rankset_parse(&chosen, ranks ? ranks : "", NULL);
    rankset_add_set(&run->stopped_ranks, &chosen);
    rankset_clear(&chosen);
    run->stopped_by_user |= !ranks;
    smesh(MESSAGE_PACK(stop, .name = run->name, .ranks = ranks, .reason = "enough"));
}

void sim_smesh_update(struct sim_run *run, const char *options)
{
    struct settings changes = {0};

    parse_options(&changes, options);
    parse_options(&run->settings, options);

    char *encoded = encode(&changes);

    smesh(MESSAGE_PACK(update, .name = run->name, .settings = encoded));
    free(encoded);
    settings_clear(&changes);
}

static void on_acquire_reply(void *arg, const json_t *reply);

static void acquire(void *arg)
{
    struct sim_lease *lease = arg;

    lease->asked = sim_now;
    sim_call(lease->session,
             MESSAGE_PACK(lease_acquire, .token = lease->token, .bundles = lease->bundles,
                          .ttl = {true, lease->ttl}),
             REQUEST_TIMEOUT, on_acquire_reply);
}

static void on_acquire_reply(void *arg, const json_t *reply)
{
    struct sim_lease *lease = arg;
    const json_t *view = json_object_get(reply, "lease");
    struct sim_host *hosts[SIM_RANKS_MAX];

    if (field_is(view, "state", "waiting")) {
        sim_arm(&lease->wait, ASK_AGAIN);
        return;
    }
    sim_close_session(lease->session);
    if (is_granted(view)) {
        snprintf(lease->id, sizeof(lease->id), "%s", field_text(view, "id"));
        lease->safe_until = lease->asked + field_seconds(view, "expires_in");
        lease->devices = read_placement(view, hosts);
        sim_check_grant(lease);
    }
}

static void on_lease_update(void *arg, const json_t *message)
{
    struct sim_lease *lease = arg;

    if (lease->wait.armed)
        sim_arm(&lease->wait, 0);
}

struct sim_lease *sim_smesh_lease_acquire(const char *bundles, int64_t ttl)
{
    struct sim_lease *lease = sim_alloc(sizeof(*lease));

    *lease = (struct sim_lease){.bundles = bundles, .ttl = ttl};
    make_token(lease->token);
    lease->session = sim_open_session("smesh lease", NULL, NULL, on_lease_update, lease);
    lease->wait = (struct sim_timer){
        .owner = sim_session_process(lease->session), .fire = acquire, .arg = lease};
    LL_PREPEND(sim_leases, lease);
    acquire(lease);
    return lease;
}

void sim_smesh_lease_release(struct sim_lease *lease)
{
    lease->safe_until = 0;
    sim_close_session(lease->session);
    smesh(*lease->id ? MESSAGE_PACK(lease_release, .id = lease->id)
                     : MESSAGE_PACK(lease_release, .token = lease->token));
}
