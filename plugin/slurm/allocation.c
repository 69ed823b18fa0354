/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/slurm/allocation.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <netdb.h>
#include <signal.h>
#include <slurm/slurm_errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/os/spawn.h"
#include "plugin/slurm/conf.h"
#include "plugin/slurm/version.h"

int64_t allocation_count_gpus(const char *list)
{
    int64_t total = 0;

    for (const char *c = list ? list : ""; *c && *c != '\n'; c += *c == ',') {
        bool is_gpu = strncmp(c, "gpu:", 4) == 0 || strncmp(c, "gpu(", 4) == 0;
        int64_t count = 0;

        while (*c && *c != '\n' && *c != ',') {
            if (*c == ':' || strncmp(c, "(CNT:", 5) == 0)
                count = strtol(strchr(c, ':') + 1, NULL, 10);
            c += *c == '(' ? strcspn(c, ")") : 1;
        }
        total += is_gpu ? MIN(count, GPUS_MAX) : 0;
    }
    return total;
}

static int64_t memory_amount(uint64_t mebibytes)
{
    return (int64_t)MIN(mebibytes, AMOUNT_MAX / AMOUNT_ONE) * AMOUNT_ONE;
}

static job_info_msg_t *load_job(uint32_t job, struct error *error)
{
    job_info_msg_t *info = NULL;

    conf_load();
    if (slurm_load_job(&info, VERSION_JOB(job), SHOW_ALL) == SLURM_SUCCESS)
        return info;
    error_set(error, "cannot ask Slurm about job %" PRIu32 ": %s", job, slurm_strerror(errno));
    return NULL;
}

/* The size of a list such as "0-3,8". */
static int64_t count_cpus(const char *list)
{
    int64_t total = 0;
    char *end;

    do {
        int64_t first = strtol(list, &end, 10);

        total += *end == '-' ? strtol(end + 1, &end, 10) - first + 1 : 1;
        list = end + 1;
    } while (*end == ',');
    return total;
}

/* Takes a line such as "Nodes=n[1-2] CPU_IDs=0-3 Mem=400 GRES=gpu:2(IDX:0-1)". */
static int add_nodes(struct offers *offers, const char *line, struct error *error)
{
    const char *list = strchr(line, '=') + 1;
    const char *cpus = strstr(line, " CPU_IDs=");
    const char *memory = strstr(line, " Mem=");
    const char *gres = strstr(line, " GRES=");
    char *names = strndup(list, strcspn(list, " "));
    hostlist_ptr hosts = slurm_hostlist_create(names);
    int result = 0;

    for (char *name; result == 0 && (name = slurm_hostlist_shift(hosts)); free(name)) {
        struct offer *offer = offers_add(offers, name, error);

        if (!offer) {
            result = -1;
            continue;
        }
        offer->amounts[RESOURCE_CPU] = cpus ? count_cpus(cpus + 9) * AMOUNT_ONE : 0;
        offer->amounts[RESOURCE_MEM] = memory ? memory_amount(strtoull(memory + 5, NULL, 10)) : 0;
        offer_set_gpus(offer, gres ? allocation_count_gpus(gres + 6) * AMOUNT_ONE : 0);
    }
    slurm_hostlist_destroy(hosts);
    free(names);
    return result;
}

/* What a job has on each node is public only in the text of `scontrol --details show job`. */
static FILE *show_job(uint32_t job)
{
    char id[16];
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return NULL;
    snprintf(id, sizeof(id), "%" PRIu32, job);

    struct spawn spawn = {
        .path = "/usr/bin/env",
        .argv = (char *[]){"env", "scontrol", "--all", "--details", "show", "job", id, NULL},
        .envp = environ,
        .fds = (int[]){-1, ends[1], -1},
        .fd_count = 3,
        .orphan = true,
    };
    FILE *text = spawn_program(&spawn) < 0 ? NULL : fdopen(ends[0], "r");

    close(ends[1]);
    if (!text)
        close(ends[0]);
    return text;
}

/* The text may also have the job's other components, or the other elements of its array. */
static int read_details(struct offers *offers, uint32_t job, struct error *error)
{
    FILE *text = show_job(job);
    bool is_ours = false;
    bool found = false;
    char *line = NULL;
    size_t size;
    int result = 0;

    if (!text)
        return error_errno(error, "cannot run scontrol");
    while (result == 0 && getline(&line, &size, text) > 0) {
        if (strncmp(line, "JobId=", 6) == 0)
            is_ours = strtoul(line + 6, NULL, 10) == job;
        else if (is_ours && strncmp(line, "     Nodes=", 11) == 0)
            result = add_nodes(offers, line, error);
        found |= is_ours;
    }
    free(line);
    fclose(text);
    if (!found)
        return error_set(error, "scontrol shows no job %" PRIu32 ", or is not on the PATH", job);
    return result;
}

static node_info_msg_t *load_nodes(struct error *error)
{
    node_info_msg_t *info = NULL;

    conf_load();
    if (slurm_load_node(0, &info, SHOW_ALL | SHOW_DETAIL) == SLURM_SUCCESS)
        return info;
    error_set(error, "cannot ask Slurm about the nodes: %s", slurm_strerror(errno));
    return NULL;
}

/* Where Slurm does not hand out memory, a job may use all that its nodes have. */
static int add_unmanaged_memory(struct offers *offers, struct error *error)
{
    if (offers->nodes[0].amounts[RESOURCE_MEM] > 0)
        return 0;

    node_info_msg_t *info = load_nodes(error);

    if (!info)
        return -1;
    for (uint32_t i = 0; i < info->record_count; i++) {
        const node_info_t *node = &info->node_array[i];
        int n = node->name ? offers_find(offers, node->name) : -1;

        if (n >= 0)
            offers->nodes[n].amounts[RESOURCE_MEM] =
                memory_amount(node->real_memory - node->mem_spec_limit);
    }
    slurm_free_node_info_msg(info);
    return 0;
}

int allocation_load(uint32_t job, struct offers *offers, struct error *error)
{
    offers_clear(offers);

    int result = read_details(offers, job, error);

    if (result == 0 && offers->count == 0)
        return error_set(error, "job %" PRIu32 " has no nodes: it is not running", job);
    return result < 0 ? -1 : add_unmanaged_memory(offers, error);
}

static bool takes_jobs(const node_info_t *node)
{
    uint32_t base = node->node_state & NODE_STATE_BASE;
    uint32_t barred = NODE_STATE_DRAIN | NODE_STATE_FAIL | NODE_STATE_NO_RESPOND | NODE_STATE_RES |
                      NODE_STATE_MAINT | NODE_STATE_INVALID_REG;

    return (base == NODE_STATE_IDLE || base == NODE_STATE_MIXED || base == NODE_STATE_ALLOCATED) &&
           !(node->node_state & barred);
}

static void describe_free(struct offer *offer, const node_info_t *node)
{
    uint64_t memory = node->real_memory - node->mem_spec_limit;
    uint64_t memory_taken = 0;
    uint16_t cpus_taken = 0;

    version_node_usage(node, &cpus_taken, &memory_taken);
    offer->amounts[RESOURCE_CPU] = MAX(node->cpus_efctv - cpus_taken, 0) * AMOUNT_ONE;
    offer->amounts[RESOURCE_MEM] = memory_amount(memory - MIN(memory, memory_taken));
    offer_set_gpus(offer,
                   (allocation_count_gpus(node->gres) - allocation_count_gpus(node->gres_used)) *
                       AMOUNT_ONE);
}

int allocation_load_cluster(struct offers *offers, struct error *error)
{
    node_info_msg_t *info = load_nodes(error);
    int result = 0;

    offers_clear(offers);
    if (!info)
        return -1;
    for (uint32_t i = 0; result == 0 && i < info->record_count; i++) {
        const node_info_t *node = &info->node_array[i];
        struct offer *offer = node->name ? offers_add(offers, node->name, error) : NULL;

        if (offer && takes_jobs(node))
            describe_free(offer, node);
        result = node->name && !offer ? -1 : 0;
    }
    slurm_free_node_info_msg(info);
    return result;
}

static void add_names(json_t *set, const char *list)
{
    hostlist_ptr hosts = slurm_hostlist_create(list);

    for (char *name; (name = slurm_hostlist_shift(hosts)); free(name))
        json_object_set_new(set, name, json_true());
    slurm_hostlist_destroy(hosts);
}

static int add_busy_nodes(json_t *busy, const job_info_t *job, struct error *error)
{
    job_step_info_response_msg_t *info = NULL;

    if ((job->job_state & JOB_STATE_BASE) != JOB_RUNNING || (job->job_state & JOB_CONFIGURING)) {
        add_names(busy, job->nodes);
        return 0;
    }
    if (version_load_steps(job->job_id, &info) != SLURM_SUCCESS)
        return error_set(error, "cannot ask Slurm about the steps of job %" PRIu32 ": %s",
                         job->job_id, slurm_strerror(errno));
    for (uint32_t i = 0; i < info->job_step_count; i++) {
        const job_step_info_t *step = &info->job_steps[i];

        /* A step that waits to start may need any node. */
        if (step->step_id.step_id == SLURM_PENDING_STEP)
            add_names(busy, job->nodes);
        else if (step->step_id.step_id <= SLURM_MAX_NORMAL_STEP_ID &&
                 step->step_id.job_id == job->job_id)
            add_names(busy, step->nodes);
    }
    slurm_free_job_step_info_response_msg(info);
    return 0;
}

json_t *allocation_busy_nodes(uint32_t job, struct error *error)
{
    job_info_msg_t *info = load_job(job, error);
    json_t *busy = info ? json_object() : NULL;

    for (uint32_t i = 0; busy && i < info->record_count; i++) {
        const job_info_t *part = &info->job_array[i];

        if ((part->job_id == job || part->het_job_id == job) &&
            add_busy_nodes(busy, part, error) < 0) {
            json_decref(busy);
            busy = NULL;
        }
    }
    if (info)
        slurm_free_job_info_msg(info);
    return busy;
}

/* Before 24.11, a shrink marks the job as waiting for a new index from slurmdbd, and updates are
 * refused until it has one. Without slurmdbd that is for ever. */
enum shrinking allocation_shrinking(void)
{
    slurm_conf_t *conf = NULL;
    char *dot;

    conf_load();
    if (slurm_load_ctl_conf(0, &conf) != SLURM_SUCCESS)
        return SHRINKING_UNKNOWN;

    long year = strtol(conf->version ? conf->version : "", &dot, 10);
    long month = *dot ? strtol(dot + 1, NULL, 10) : 0;
    bool works = year * 100 + month >= 2411 || (conf->accounting_storage_type &&
                                                strstr(conf->accounting_storage_type, "slurmdbd"));

    version_free_conf(conf);
    return works ? SHRINKING_WORKS : SHRINKING_LOCKS_JOB;
}

int allocation_shrink(uint32_t job, const char *keep, struct error *error)
{
    job_desc_msg_t update;

    conf_load();
    slurm_init_job_desc_msg(&update);
    VERSION_JOB_ID(update) = job;
    update.req_nodes = (char *)keep;
    if (slurm_update_job(&update) == SLURM_SUCCESS)
        return 0;

    bool final = errno == ESLURM_NOT_SUPPORTED || errno == ESLURM_ACCESS_DENIED;

    error_set(error, "Slurm refused to shrink the job: %s", slurm_strerror(errno));
    errno = final ? ENOTSUP : EIO;
    return -1;
}

void allocation_tell(uint32_t job, const char *line)
{
    conf_load();
    slurm_notify_job(VERSION_JOB(job), (char *)line);
}

int allocation_cancel(uint32_t job)
{
    conf_load();
    if (slurm_kill_job(VERSION_JOB(job), SIGKILL, 0) == SLURM_SUCCESS)
        return 0;
    return errno == ESLURM_ALREADY_DONE || errno == ESLURM_INVALID_JOB_ID ? 0 : -1;
}

/* Only this host's own addresses can be bound. */
static bool is_our_address(const char *host)
{
    struct addrinfo *found;
    bool ours = false;

    if (getaddrinfo(host, NULL, &(struct addrinfo){.ai_socktype = SOCK_DGRAM}, &found) != 0)
        return false;
    for (const struct addrinfo *address = found; address && !ours; address = address->ai_next) {
        int fd = socket(address->ai_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);

        if (fd >= 0) {
            ours = bind(fd, address->ai_addr, address->ai_addrlen) == 0;
            close(fd);
        }
    }
    freeaddrinfo(found);
    return ours;
}

bool allocation_is_this_host(const char *name)
{
    char host[256] = "";

    gethostname(host, sizeof(host) - 1);
    host[strcspn(host, ".")] = '\0';
    return name && (strcmp(name, host) == 0 || is_our_address(name));
}

uint32_t allocation_of_salloc(pid_t session, int64_t since, struct error *error)
{
    job_info_msg_t *info = NULL;
    uint32_t found = 0;
    int count = 0;

    conf_load();
    if (slurm_load_job_user(&info, getuid(), SHOW_ALL) != SLURM_SUCCESS) {
        error_set(error, "cannot ask Slurm about your jobs: %s", slurm_strerror(errno));
        return 0;
    }
    for (const job_info_t *job = info->job_array; job < info->job_array + info->record_count;
         job++) {
        if (!job->batch_flag && job->alloc_sid == (uint32_t)session &&
            allocation_is_this_host(job->alloc_node) && job->submit_time >= since / SECOND &&
            (job->job_state & JOB_STATE_BASE) == JOB_RUNNING &&
            (!job->het_job_id || job->het_job_id == job->job_id)) {
            found = job->job_id;
            count++;
        }
    }
    slurm_free_job_info_msg(info);
    if (count != 1)
        error_set(error, "cannot tell which job this salloc --no-shell has made");
    return count == 1 ? found : 0;
}
