/* SPDX-License-Identifier: GPL-2.0-or-later */
/* `smesh-helper job` keeps a controller running for a job that has options of its own, such as
 * --mesh-idle, and tells that controller of the job's steps. */
#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/os/clock.h"
#include "common/os/process.h"
#include "plugin/client/reconnect.h"
#include "plugin/helper/modes.h"
#include "plugin/proto/helper.h"
#include "plugin/proto/messages.h"
#include "plugin/proto/variables.h"
#include "plugin/slurm/job.h"
#include "plugin/slurm/step.h"

#define CALL_TIMEOUT (10 * SECOND)
#define POLL_INTERVAL (5 * SECOND)

/* Returns the exit code. */
static int send_result(bool done, const struct error *error)
{
    helper_packet_send(HELPER_FD, done ? HELPER_DONE : HELPER_ERROR, "%s", done ? "" : error->text);
    close(HELPER_FD);
    return done ? 0 : 1;
}

static int report_step(const char *job, uint32_t step)
{
    struct error error;
    json_t *nodes = step_layout((uint32_t)strtoul(job, NULL, 10), step, &error);
    struct session *session = nodes ? session_find(job, &error) : NULL;
    json_t *reply = NULL;

    if (session)
        reply = session_call(session,
                             MESSAGE_PACK(step_started, .step = step, .nodes = json_incref(nodes)),
                             CALL_TIMEOUT, &error);

    int status = send_result(reply, &error);

    json_decref(reply);
    json_decref(nodes);
    session_close(session);
    return status;
}

/* salloc can outlive its job. Slurm is asked only while there is no controller. */
static bool job_is_running(const char *job, pid_t owner_pid, const struct reconnect *reconnect)
{
    struct job loaded;

    if (kill(owner_pid, 0) < 0 && errno == ESRCH)
        return false;
    if (reconnect_session(reconnect))
        return true;
    return job_load(&loaded, job, NULL) < 0 ? errno != ESRCH : loaded.phase != JOB_IS_OVER;
}

static int keep_controller_running(const char *job, pid_t owner_pid)
{
    const char *settings = getenv(ENV_JOB_SETTINGS);
    int owner_fd = owner_pid ? process_pidfd(owner_pid) : -1;
    struct error error;
    json_t *reply = NULL;

    setenv(ENV_SETTINGS, settings ? settings : "", 1);

    struct reconnect *reconnect =
        reconnect_open(job, owner_pid, MESSAGE_PACK(step_started, .nodes = NULL), &reply, &error);
    int status = send_result(reconnect, &error);

    while (reconnect && owner_pid && job_is_running(job, owner_pid, reconnect)) {
        json_decref(reply);
        reply = reconnect_receive(reconnect, owner_fd, clock_steady() + POLL_INTERVAL);
        if (!reply && errno == EINTR)
            break;
    }
    json_decref(reply);
    reconnect_close(reconnect);
    return status;
}

int job_main(int argc, char **argv)
{
    struct helper_packet request;
    struct error error;
    char job[16];
    char *rest;

    if (argc != 1)
        return EXIT_USAGE;
    if (!helper_packet_receive(HELPER_FD, &request, -1))
        return 0; /* salloc got no job */

    uint32_t id = (uint32_t)strtoul(request.text, &rest, 10);
    int64_t second = strtoll(rest, NULL, 10);

    if (request.type == HELPER_START_FOR_SALLOC && !(id = job_of_salloc((pid_t)id, second, &error)))
        return send_result(false, &error);
    snprintf(job, sizeof(job), "%" PRIu32, id);
    if (request.type == HELPER_STEP_STARTED)
        return report_step(job, (uint32_t)second);
    return keep_controller_running(job, (pid_t)strtol(argv[0], NULL, 10));
}
