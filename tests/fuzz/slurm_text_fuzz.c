/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Fuzzes the parsers of Slurm's output and files. The same input serves as plugstack.conf, a job
 * id, AuthInfo, and the output of scontrol, sinfo, srun and `smesh doctor-node`; each parser skips
 * the lines meant for the others. Form feeds split it into plugstack.conf and the files that it may
 * include. */
#include <assert.h>
#include <fnmatch.h>
#include <glob.h>

static int find_files(const char *pattern, glob_t *found);

#define glob(pattern, flags, on_error, found) find_files(pattern, found)
#define globfree(found) free((found)->gl_pathv)

#include "common/text/hostnames.h"
#include "plugin/cli/doctor/checks.h"
#include "plugin/cli/doctor/node_batches.h"
#include "plugin/cli/doctor/port_check.h"
#include "plugin/cli/doctor/slurm_command.h"
#include "plugin/proto/variables.h"
#include "plugin/slurm/gres.h"
#include "plugin/slurm/job.h"
#include "plugin/slurm/scontrol.h"

/* NOLINTBEGIN(bugprone-suspicious-include): for their static functions */
#include "plugin/slurm/conf.c"
#include "plugin/slurm/scheduler_features.c"
/* NOLINTEND(bugprone-suspicious-include) */

#define FILE_COUNT 4

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static char *input;
static char *unread;
static char *const paths[FILE_COUNT] = {"/etc/plugstack.conf", "/etc/a", "/etc/b", "/etc/d/c"};

/* Nothing is run, and nothing connects. */
char *__wrap_slurm_command_run(const char *const *argv, struct error *error)
{
    char *output;

    return asprintf(&output, "%s\n", input) < 0 ? NULL : output;
}

slurm_conf_t *__wrap_query_conf(struct error *error)
{
    return NULL;
}

int __wrap_slurm_command_start(struct slurm_command *command, const char *const *argv,
                               struct error *error)
{
    *command = (struct slurm_command){.input = -1};
    text_add(&command->buffer, "%s\n", input);
    unread = command->buffer.data;
    return 0;
}

const char *__wrap_slurm_command_read_line(struct slurm_command *command, int64_t deadline)
{
    return strsep(&unread, "\n");
}

int __wrap_slurm_command_finish(struct slurm_command *command, int64_t deadline,
                                struct error *error)
{
    text_clear(&command->buffer);
    return 0;
}

int __wrap_port_check_listen(struct findings *findings, struct port_range range, uint16_t *port)
{
    *port = range.high;
    return -1;
}

void __wrap_port_check_connect(struct port_probe *probes, size_t count)
{
    assert(count <= PORT_PROBES_MAX);
}

static void add_name(const char *name, void *names)
{
    json_array_append_new(names, json_string(name));
}

/* Replaces libslurm's host list parser, which is not under test. */
json_t *__wrap_hosts_expand(const char *hostlist)
{
    json_t *names = json_array();

    hostnames_visit(hostlist, add_name, names);
    return names;
}

static void read_as_doctor(void)
{
    struct findings findings = {.list = json_array()};
    struct site site;
    FILE *real_out = stdout;
    FILE *real_err = stderr;
    char *printed;
    size_t length;

    stdout = stderr = open_memstream(&printed, &length);
    check_plugin(&findings, strstr(input, VERSION_PROBE_PREFIX), "1.0", &site);
    check_scheduler(&findings);
    node_batches_run(&(struct doctor){.host = "login", .site = &site}, &(struct node_filter){0},
                     &findings);
    findings_sort(&findings);
    findings_print(&findings);
    fclose(stdout);
    stdout = real_out;
    stderr = real_err;
    assert(!strpbrk(printed, "\033\r\a\b"));
    free(printed);
    site_clear(&site);
    json_decref(findings.list);
}

static void read_as_pool(void)
{
    struct offers offers = {0};
    struct rankset devices = {0};
    char *text = strdup(input);

    scontrol_parse_job(text, 42, &offers, &(struct error){""});
    free(text);
    for (uint32_t n = 0; n < offers.count; n++) {
        for (int r = 0; r < RESOURCE_CUSTOM; r++)
            assert(offers.nodes[n].amounts[r] >= 0 && offers.nodes[n].amounts[r] <= AMOUNT_MAX);
    }
    assert(gres_count_gpus(input) >= 0);
    gres_add_devices(&devices, input);
    rankset_clear(&devices);
    offers_clear(&offers);
}

static int find_files(const char *pattern, glob_t *found)
{
    *found = (glob_t){.gl_pathv = calloc(FILE_COUNT, sizeof(char *))};
    for (int i = 0; i < FILE_COUNT; i++) {
        if (fnmatch(pattern, paths[i], FNM_PATHNAME) == 0)
            found->gl_pathv[found->gl_pathc++] = paths[i];
    }
    return 0;
}

char *__wrap_file_read_text(const char *path, size_t limit, struct error *error)
{
    const char *text = input;

    for (int i = 0; i < FILE_COUNT && path != paths[i]; i++) {
        if (!(text = strchr(text, '\f')))
            return NULL;
        text++;
    }
    return strndup(text, strcspn(text, "\f"));
}

static void read_as_plugstack(void)
{
    struct site site;

    site_init(&site);
    assert(!read_plugstack(&site, paths[0], 0, &(int){0}) || strstr(input, "spank_mesh.so"));
    site_clear(&site);
}

static void read_as_job_id(void)
{
    struct job_name name;
    char *end;

    if (job_name_parse(&name, input, &(struct error){""}) == 0)
        assert(strtoull(input, &end, 10) == name.id && *end == name.separator);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    input = strndup((const char *)data, size);
    read_as_doctor();
    read_as_pool();
    read_as_plugstack();
    read_as_job_id();
    read_authinfo(input);
    assert(!strchr(munge_socket, ','));
    key_is_yes(input, KEY_BUNDLES);
    free(input);
    return 0;
}
