/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/proto/warden.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/os/clock.h"
#include "common/os/process.h"
#include "plugin/client/reconnect.h"
#include "plugin/proto/pool.h"
#include "plugin/proto/variables.h"
#include "plugin/slurm/job.h"
#include "plugin/slurm/step.h"

#define TIMEOUT (10 * SECOND)
#define LOOK_INTERVAL (5 * SECOND)

static int answer(bool done, const struct error *error)
{
    const char *text = done ? WARDEN_DONE : error->text;

    send(WARDEN_FD, text, strlen(text), MSG_NOSIGNAL);
    close(WARDEN_FD);
    return done ? 0 : 1;
}

static int report_step(const char *job, uint32_t step)
{
    struct error error;
    json_t *nodes = step_layout((uint32_t)strtoul(job, NULL, 10), step, &error);
    struct session *session = nodes ? session_find(job, &error) : NULL;
    json_t *reply = NULL;

    if (session)
        reply = session_call(
            session,
            json_pack("{ss sI sO}", "type", POOL_TOUCH, "step", (json_int_t)step, "nodes", nodes),
            TIMEOUT, &error);

    int status = answer(reply, &error);

    json_decref(reply);
    json_decref(nodes);
    session_close(session);
    return status;
}

/* salloc can outlive its job. Slurm is asked only while there is no controller. */
static bool job_goes_on(const char *job, pid_t owner_pid, const struct reconnect *reconnect)
{
    struct job loaded;

    if (kill(owner_pid, 0) < 0 && errno == ESRCH)
        return false;
    if (reconnect_session(reconnect))
        return true;
    return job_load(&loaded, job, NULL) < 0 ? errno != ESRCH : loaded.phase != JOB_IS_OVER;
}

static int guard(const char *job, pid_t owner_pid)
{
    const char *settings = getenv(ENV_JOB_SETTINGS);
    int owner_fd = owner_pid ? process_watch(owner_pid) : -1;
    struct error error;
    json_t *reply = NULL;

    setenv(ENV_SETTINGS, settings ? settings : "", 1);

    struct reconnect *reconnect =
        reconnect_open(job, owner_pid, json_pack("{ss}", "type", POOL_TOUCH), &reply, &error);
    int status = answer(reconnect, &error);

    while (reconnect && owner_pid && job_goes_on(job, owner_pid, reconnect)) {
        json_decref(reply);
        reply = reconnect_receive(reconnect, owner_fd, clock_steady() + LOOK_INTERVAL);
        if (!reply && errno == EINTR)
            break;
    }
    json_decref(reply);
    reconnect_close(reconnect);
    return status;
}

int main(int argc, char **argv)
{
    char job[64] = "";
    struct error error;

    if (recv(WARDEN_FD, job, sizeof(job) - 1, 0) <= 0)
        return 0;

    char *dot = strchrnul(job, '.');
    int64_t detail = *dot ? strtoll(dot + 1, NULL, 10) : 0;

    *dot = '\0';
    if (argc < 2)
        return report_step(job, (uint32_t)detail);
    if (*job == '?') {
        uint32_t found = job_of_salloc((pid_t)strtol(job + 1, NULL, 10), detail, &error);

        if (!found)
            return answer(false, &error);
        snprintf(job, sizeof(job), "%" PRIu32, found);
    }
    return guard(job, (pid_t)strtol(argv[1], NULL, 10));
}
