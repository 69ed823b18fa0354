/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The whole controller: the record and the pool that it takes over, and all that its peers send
 * once they are authenticated. The input is {"record": FILES, "script": [STEP, ...]}, where a step
 * is
 *
 *   {"peer": N, "says": MESSAGE}   a peer connects if need be, and sends that
 *   {"peer": N}                    it disconnects
 *   {"wait": SECONDS}              the clock jumps
 *
 * The controller runs on the fakes of tests/sim. It never frees its services, so each input runs in
 * a child, which hands back its coverage. */
#include <assert.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/wire/field.h"
#include "common/wire/link.h"
#include "common/wire/tcp.h"
#include "tests/fuzz/document.h"
#include "tests/sim/job.h"
#include "tests/sim/kernel.h"
#include "tests/sim/network.h"

#define PEERS 8
#define STEP_TIME (20 * MILLISECOND)
#define WAIT_MAX 3600

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static struct link *links[PEERS];
static int64_t latest_round; /* of samples; a script writes "round": true for it */

/* libFuzzer's counters, and a copy that the child shares. */
static uint8_t *counters, *coverage;
static size_t coverage_size;

void __real___sanitizer_cov_8bit_counters_init(uint8_t *start, uint8_t *end);

void __wrap___sanitizer_cov_8bit_counters_init(uint8_t *start, uint8_t *end)
{
    counters = start;
    coverage_size = (size_t)(end - start);
    __real___sanitizer_cov_8bit_counters_init(start, end);
}

/* A fork costs by the size of the parent, which is mostly ASan's store of freed memory. */
const char *__asan_default_options(void)
{
    return "quarantine_size_mb=8";
}

static void disconnect(struct link **link)
{
    link_destroy(*link);
    *link = NULL;
}

static void on_opened(void *link)
{
}

static void on_heard(void *link, const json_t *message)
{
    if (json_object_get(message, "round"))
        latest_round = field_number(message, "round");
}

static void on_closed(void *link, int cause, const char *sentence)
{
    disconnect(link);
}

static void send_message(struct link **link, const json_t *message)
{
    static const struct link_events events = {on_opened, on_heard, on_closed};

    if (!*link) {
        sim_current = sim_job.script;
        *link = link_create(NULL, tcp_connect("", sim_network.port, 0, NULL), NULL, false, DAY,
                            &events, link);
        sim_wait(STEP_TIME);
    }
    if (!link_is_open(*link))
        return;

    json_t *copy = json_is_object(message) ? json_deep_copy(message) : NULL;

    if (field_flag(copy, "round"))
        json_object_set_new(copy, "round", json_integer(latest_round));
    link_send(*link, copy);
    json_decref(copy);
}

static void play(const json_t *script)
{
    assert(strcmp(SIM_CLUSTER, DOCUMENT_CLUSTER) == 0 && SIM_JOB == DOCUMENT_JOB);
    sim_start_job();
    sim_job.has_local_record = false;
    sim_job.steps[0].stepds[0] = sim_job.script; /* so that Slurm knows the step on n1 */
    sim_need_controller();
    for (size_t i = 0; i < json_array_size(script); i++) {
        const json_t *step = json_array_get(script, i);
        struct link **link = &links[(uint64_t)field_number(step, "peer") % PEERS];

        if (json_object_get(step, "says"))
            send_message(link, json_object_get(step, "says"));
        else if (json_object_get(step, "peer"))
            disconnect(link);
        sim_now += MIN(MAX(field_number(step, "wait"), 0), WAIT_MAX) * SECOND;
        sim_wait(STEP_TIME);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    json_t *input = json_loadb((const char *)data, size, 0, NULL);
    siginfo_t end = {0};

    if (!coverage)
        coverage =
            mmap(NULL, coverage_size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    document_store_record(json_object_get(input, "record"));

    pid_t child = fork();

    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        play(json_object_get(input, "script"));
        memmove(coverage, counters, coverage_size);
        _exit(0);
    }
    TEMP_FAILURE_RETRY(waitid(P_PID, (id_t)child, &end, WEXITED));
    assert(end.si_code == CLD_EXITED && end.si_status == 0);
    memmove(counters, coverage, coverage_size);
    json_decref(input);
    return 0;
}
