/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The whole controller: the record and the pool that it takes over, and all that its peers say once
 * they are trusted. The input is {"record": FILES, "script": [STEP, ...]}, where a step is
 *
 *   {"peer": N, "says": MESSAGE}   a peer connects if need be, and sends that
 *   {"peer": N}                    it hangs up
 *   {"wait": SECONDS}              time passes
 *
 * A controller never frees its services, so each input runs in a child, which hands back its
 * coverage. Links, workers, the clock and Slurm are replaced by what follows. */
#include <assert.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <time.h>

#include "common/wire/field.h"
#include "common/wire/link.h"
#include "plugin/slurm/allocation.h"
#include "tests/fuzz/document.h"

static void play(struct event_base *base);
int controller_main(int argc, char **argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define main controller_main
#define event_base_dispatch play
#include "plugin/controller/main.c" /* NOLINT(bugprone-suspicious-include) */

#define PEERS 8
#define TASKS_MAX 4096
#define TURNS 4 /* of the loop, after each step */
#define WAIT_MAX 3600

struct link {
    const struct link_events *events; /* NULL while it is not connected */
    void *arg;
    bool hung_up;
};

static struct link links[PEERS];
static struct link *connecting;
static struct sockaddr_un door = {.sun_family = AF_UNIX};
static socklen_t door_size = sizeof(door);

static struct {
    void (*run)(void *arg);
    void (*done)(void *arg);
    void *arg;
} tasks[TASKS_MAX];
static size_t tasks_added, tasks_done;

static int64_t latest_round; /* of samples; a script writes "round": true for it */
static time_t skipped;
static const json_t *script;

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

/* libevent reads this clock too. */
int clock_gettime(clockid_t clock_id, struct timespec *tp)
{
    int result = (int)syscall(SYS_clock_gettime, clock_id, tp);

    tp->tv_sec += skipped;
    return result;
}

/* A local socket, with a name that the kernel makes up. */
int __wrap_tcp_listen(uint16_t port)
{
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);

    if (bind(fd, (struct sockaddr *)&door, sizeof(sa_family_t)) < 0 || listen(fd, PEERS) < 0 ||
        getsockname(fd, (struct sockaddr *)&door, &door_size) < 0)
        abort();
    return fd;
}

struct link *__wrap_link_create(struct event_base *base, int fd, const struct auth_context *auth,
                                bool server, int64_t timeout, const struct link_events *events,
                                void *arg)
{
    close(fd);
    *connecting = (struct link){.events = events, .arg = arg};
    return connecting;
}

void __wrap_link_destroy(struct link *link)
{
    link->events = NULL;
}

void __wrap_link_send(struct link *link, const json_t *message)
{
    assert(link->events);
    if (json_object_get(message, "round"))
        latest_round = field_number(message, "round");
    free(json_dumps(message, 0));
}

bool __wrap_link_try_send(struct link *link, const json_t *message)
{
    __wrap_link_send(link, message);
    return true;
}

void __wrap_link_hang_up(struct link *link)
{
    link->hung_up = true;
}

struct work_queue *__wrap_work_queue_create(struct event_base *base, struct error *error)
{
    return (struct work_queue *)tasks;
}

int __wrap_work_queue_add(struct work_queue *worker, void (*run)(void *), void (*done)(void *),
                          void *arg)
{
    if (tasks_added - tasks_done == TASKS_MAX)
        return -1;
    tasks[tasks_added++ % TASKS_MAX] = (__typeof__(*tasks)){run, done, arg};
    return 0;
}

int __wrap_job_load(struct job *job, const char *name, struct error *error)
{
    *job = (struct job){
        .identity = {.cluster = DOCUMENT_CLUSTER, .job = DOCUMENT_JOB, .uid = getuid()},
        .label = "4217",
        .phase = JOB_IS_RUNNING,
    };
    return 0;
}

char *__wrap_job_read_comment(uint32_t job, struct error *error)
{
    return strdup("the user's own");
}

int __wrap_job_write_comment(uint32_t job, const char *comment, struct error *error)
{
    return 0;
}

int __wrap_job_complete(uint32_t job, int exit_code, struct error *error)
{
    return 0;
}

bool __wrap_step_answers(uint32_t job, uint32_t step, const char *node)
{
    return strcmp(node, "n1") == 0;
}

int __wrap_allocation_load(uint32_t job, struct offers *offers, struct error *error)
{
    offers_clear(offers);
    for (int n = 0; n < 2; n++) {
        struct offer *offer = offers_add(offers, n ? "n2" : "n1", NULL);

        offer->amounts[RESOURCE_CPU] = 4 * AMOUNT_ONE;
        offer->amounts[RESOURCE_MEM] = 4000 * AMOUNT_ONE;
        offer_set_gpus(offer, 4 * AMOUNT_ONE);
    }
    return 0;
}

json_t *__wrap_allocation_busy_nodes(uint32_t job, struct error *error)
{
    return json_object();
}

json_t *__wrap_usage_steps_with(uint32_t job, const char *options)
{
    return json_array();
}

json_t *__wrap_usage_shell_nodes(uint32_t job)
{
    return json_object();
}

bool __wrap_script_load_works(void *load, const struct identity *job)
{
    return false;
}

/* No input may see what another has left, and other jobs' local records are not the fuzzer's. */
int __wrap_record_create_local(void *record, const struct identity *identity, int64_t submitted,
                               struct error *error)
{
    return -1;
}

void __wrap_prune_local_records(int64_t time)
{
}

void __wrap_allocation_tell(uint32_t job, const char *line)
{
}

const char *__wrap_conf_munge_socket(void)
{
    return "/nonexistent";
}

bool __wrap_conf_site(struct site *site)
{
    site_init(site);
    return true;
}

/* No name is taken, as several fuzzers may run at once. */
int __wrap_abstract_bind(const char *name, int type)
{
    int ends[2];

    return socketpair(AF_UNIX, type, 0, ends) == 0 ? ends[0] : -1;
}

static void hang_up(struct link *link)
{
    if (link->events)
        link->events->closed(link->arg, ECONNRESET, "it hung up");
}

static void turn(struct event_base *base)
{
    event_base_loop(base, EVLOOP_ONCE | EVLOOP_NONBLOCK);
    for (size_t end = tasks_added; tasks_done < end;) {
        __typeof__(*tasks) task = tasks[tasks_done++ % TASKS_MAX];

        if (task.run)
            task.run(task.arg);
        if (task.done)
            task.done(task.arg);
    }
    for (struct link *link = links; link < links + PEERS; link++) {
        if (link->hung_up)
            hang_up(link);
    }
}

static void say(struct event_base *base, struct link *link, const json_t *message)
{
    if (!link->events) {
        int fd = socket(AF_UNIX, SOCK_STREAM, 0);

        connecting = link;
        if (connect(fd, (struct sockaddr *)&door, door_size) == 0)
            turn(base);
        close(fd);
        if (!link->events)
            return;
        link->events->opened(link->arg);
    }

    json_t *copy = json_is_object(message) ? json_deep_copy(message) : NULL;

    if (field_flag(copy, "round"))
        json_object_set_new(copy, "round", json_integer(latest_round));
    link->events->heard(link->arg, copy);
    json_decref(copy);
}

static void play(struct event_base *base)
{
    for (size_t i = 0; i < json_array_size(script); i++) {
        const json_t *step = json_array_get(script, i);
        struct link *link = &links[(uint64_t)field_number(step, "peer") % PEERS];

        if (json_object_get(step, "says"))
            say(base, link, json_object_get(step, "says"));
        else if (json_object_get(step, "peer"))
            hang_up(link);
        skipped += MIN(MAX(field_number(step, "wait"), 0), WAIT_MAX);
        for (int turns = 0; turns < TURNS; turns++)
            turn(base);
    }
    memmove(coverage, counters, coverage_size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    json_t *input = json_loadb((const char *)data, size, 0, NULL);
    int status = -1;

    if (!coverage)
        coverage =
            mmap(NULL, coverage_size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    document_store_record(json_object_get(input, "record"));
    script = json_object_get(input, "script");

    pid_t child = fork();

    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        dup2(STDERR_FILENO, READY_FD);
        controller_main(3, (char *[]){"smesh-controller", "4217", "0", NULL});
    }
    TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
    assert(status == 0);
    memmove(counters, coverage, coverage_size);
    json_decref(input);
    return 0;
}
