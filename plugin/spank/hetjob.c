/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/spank/hetjob.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "common/scheduler/totals.h"
#include "common/status/rankset.h"
#include "common/text/hostnames.h"
#include "common/text/prefix.h"
#include "plugin/proto/variables.h"
#include "plugin/spank/options.h"
#include "plugin/spank/srun_argv.h"
#include "plugin/spank/step_env.h"

static struct {
    struct text words;       /* the next srun's arguments, each ending in NUL */
    struct text environment; /* this srun's initial environment, in the same form */
    struct text roles;
    const char *export; /* the last --export */
    int start;          /* the index of the component's "srun" or ":" */
    uint32_t index;
    struct rankset groups; /* of all components so far */
    uint32_t group_count;
    uint32_t passes; /* srun parses a component once for each of its groups */
} hetjob;

static void add_word(struct text *words, const char *word)
{
    text_add_bytes(words, word, strlen(word) + 1);
}

static bool may_have_components(void)
{
    return srun_argv_has_prefix("--het-group", argument_count) || srun_argv_is_heterogeneous();
}

void hetjob_init(void)
{
    if (!may_have_components())
        return;
    for (char **entry = environ; *entry; entry++)
        add_word(&hetjob.environment, *entry);
}

/* The value of a long option at `words[i]`, or NULL. `prefix` is its shortest abbreviation. */
static const char *value_at(char **words, int i, const char *prefix)
{
    const char *equals = strchr(words[i], '=');

    if (!starts_with(words[i], prefix))
        return NULL;
    return equals ? equals + 1 : words[i + 1];
}

static const char *find_value(char **words, int end, const char *prefix)
{
    const char *found = NULL;

    for (int i = 1; i < end; i++)
        found = value_at(words, i, prefix) ? value_at(words, i, prefix) : found;
    return found;
}

static void read_groups(struct rankset *groups, const char *list)
{
    const char *start = list ? list + strspn(list, "[") : "";
    char *plain = strndup(start, strcspn(start, "]"));

    if (!plain || rankset_parse(groups, plain, NULL) < 0 || !groups->count)
        rankset_add(groups, hetjob.index, hetjob.index);
    free(plain);
}

static bool fits_slurm_options(const struct bundle_list *bundles)
{
    const int64_t *amounts = bundles->groups[0].amounts;

    return bundles->group_count == 1 && bundles->resources.custom_count == 0 &&
           amounts[RESOURCE_CPU] % AMOUNT_ONE == 0 && amounts[RESOURCE_GPU] % AMOUNT_ONE == 0;
}

static void add_count(const char *option, int64_t count)
{
    if (count > 0) {
        text_add(&hetjob.words, "--%s=%" PRId64, option, count);
        add_word(&hetjob.words, "");
    }
}

static void add_bundles(const char *spec, const char *tasks, const struct rankset *groups)
{
    struct bundle_list bundles = {0};

    if (bundle_list_parse(&bundles, spec, NULL) < 0 || !fits_slurm_options(&bundles))
        options_refuse("component %" PRIu32
                       ": --mesh-bundles must be one group with whole CPUs and "
                       "GPUs here, such as 8:role=actor:cpu=2: for more, leave out \":\" and use "
                       "--multi-prog",
                       hetjob.index);
    if (tasks && strtoul(tasks, NULL, 10) != bundles.bundle_count)
        options_refuse("component %" PRIu32 ": -n disagrees with --mesh-bundles, which has %" PRIu32
                       ", one for each rank: leave out -n",
                       hetjob.index, bundles.bundle_count);

    const struct bundle_group *group = &bundles.groups[0];
    int64_t cpus = totals_bundle_cpus(&bundles, group);

    add_word(&hetjob.words, "--mesh");
    add_count("ntasks", group->count);
    add_count("cpus-per-task", cpus);
    add_count("gpus-per-task", group->amounts[RESOURCE_GPU] / AMOUNT_ONE);
    add_count("mem-per-cpu", howmany(totals_round_up(group->amounts[RESOURCE_MEM]), cpus));
    for (uint32_t g = rankset_next(groups, 0); *group->role && g != RANK_NONE;
         g = rankset_next(groups, g + 1))
        text_add(&hetjob.roles, "%" PRIu32 "=%s ", g, group->role);
    bundle_list_clear(&bundles);
}

/* A component without its own --export takes it from the environment, or from the previous one. */
static void add_export(const char *own)
{
    const char *export = own ? own : getenv("SRUN_EXPORT_ENV");

    export = export ? export : getenv("SLURM_EXPORT_ENV");
    hetjob.export = export ? export : hetjob.export;
    text_add(&hetjob.words, "--export=" ENV_TICKET "," ENV_HET_COMPONENTS "," ENV_ROLES ",%s",
             hetjob.export ? hetjob.export : "ALL");
    add_word(&hetjob.words, "");
}

/* Copies the options except --mesh-bundles, and adds ours. */
static void add_options(char **words, int end, const struct rankset *groups)
{
    const char *bundles = find_value(words, end, "--mesh-b");
    const char *tasks = NULL;

    for (int i = 0; i < end; i++) {
        if (starts_with(words[i], "-n"))
            tasks = words[i][2] ? words[i] + 2 : words[i + 1];
        if (strcmp(words[i], "--ntasks") == 0 || starts_with(words[i], "--ntasks="))
            tasks = value_at(words, i, "--ntasks");
        if (!value_at(words, i, "--mesh-b"))
            add_word(&hetjob.words, words[i]);
        else if (!strchr(words[i], '='))
            i++;
    }
    if (bundles)
        add_bundles(bundles, tasks, groups);
    add_export(find_value(words, end, "--exp"));
}

static char **list_words(const struct text *words)
{
    char **list = words->failed ? NULL : calloc(words->length + 1, sizeof(*list));
    size_t count = 0;

    for (size_t at = 0; list && at < words->length; at += strlen(words->data + at) + 1)
        list[count++] = words->data + at;
    return list;
}

_Noreturn static void exec_srun(void)
{
    if (hetjob.group_count > rankset_size(&hetjob.groups))
        options_refuse(
            "a mesh takes each --het-group once: use --multi-prog for two commands in one");
    text_add(&hetjob.environment, ENV_HET_ROLES "= %s", text_string(&hetjob.roles));
    add_word(&hetjob.environment, "");

    char **argv = list_words(&hetjob.words);
    char **envp = list_words(&hetjob.environment);
    char *program = realpath("/proc/self/exe", NULL);

    if (argv && envp && program)
        execve(program, argv, envp);
    options_refuse("mesh: cannot run srun again: %m");
}

/* Returns whether this component is the last. */
static bool add_component(char **words, int count, const struct rankset *groups)
{
    int end = MIN(optind, count);
    int next = end;

    while (next < count && strcmp(words[next], ":") != 0)
        next++;
    end -= strcmp(words[end - 1], "--") == 0;
    add_options(words, end, groups);
    for (int i = end; i < next; i++)
        add_word(&hetjob.words, words[i]);
    hetjob.start += next;
    hetjob.index++;
    hetjob.group_count += rankset_size(groups);
    rankset_add_set(&hetjob.groups, groups);
    hetjob.passes = 0;
    return next == count;
}

bool hetjob_collect(bool is_mesh)
{
    struct rankset groups = {0};
    char **words = arguments + hetjob.start;

    if (!may_have_components() || getenv(ENV_HET_ROLES))
        return false;
    read_groups(&groups, find_value(words, optind, "--het-group"));

    bool single = hetjob.index == 0 && rankset_size(&groups) == 1 && !srun_argv_is_heterogeneous();
    bool last = single || (++hetjob.passes == rankset_size(&groups) &&
                           add_component(words, argument_count - hetjob.start, &groups));

    rankset_clear(&groups);
    if (last && is_mesh && !single)
        exec_srun();
    return !last;
}

struct node_search {
    const char *node;
    bool found;
};

static void match_node(const char *name, void *arg)
{
    struct node_search *search = arg;

    search->found = search->found || strcmp(name, search->node) == 0;
}

static uint32_t take_number(char **rest)
{
    return (uint32_t)strtoul(*rest, rest, 10);
}

struct het_component hetjob_find_component(spank_t spank, const char *node)
{
    char *components = step_env_copy(spank, ENV_HET_COMPONENTS);
    struct het_component component = {0};
    uint32_t own_job = step_item(spank, S_JOB_ID);
    uint32_t nodes = 0;
    bool seen = false;
    int count = 0;

    if (!components)
        component.mesh_size = step_item(spank, S_JOB_TOTAL_TASK_COUNT);
    snprintf(component.node, sizeof(component.node), "%s", node);
    for (char *rest = components, *entry;
         count++ < HETJOB_COMPONENTS_MAX && (entry = strsep(&rest, ";")) && *entry;) {
        uint32_t job = take_number(&entry);
        uint32_t group = take_number(&entry);
        uint32_t rank_count = take_number(&entry);
        uint32_t node_count = take_number(&entry);
        struct node_search search = {.node = node};

        hostnames_visit(entry + strspn(entry, " "), match_node, &search);
        if (search.found && job == own_job) {
            component.first_rank = component.mesh_size;
            component.first_node = nodes;
            if (seen)
                snprintf(component.node, sizeof(component.node), "%s+%" PRIu32, node, group);
        }
        seen = seen || search.found;
        component.mesh_size += rank_count;
        nodes += node_count;
    }
    free(components);
    return component;
}
