/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/spank/joint.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "common/scheduler/totals.h"
#include "common/status/rankset.h"
#include "plugin/proto/variables.h"
#include "plugin/spank/arguments.h"
#include "plugin/spank/options.h"
#include "plugin/spank/parts.h"
#include "plugin/spank/roles.h"

static struct {
    struct text words;       /* of the next srun, each with its NUL */
    struct text environment; /* the same for the variables that this one started with */
    struct text roles;
    const char *export; /* the last --export */
    int start;          /* of the component: "srun" or ":" */
    uint32_t index;
    struct rankset groups; /* of all components so far */
    uint32_t group_count;
    uint32_t passes; /* srun parses a component once for each of its groups */
} joint;

static void add_word(struct text *words, const char *word)
{
    text_add_bytes(words, word, strlen(word) + 1);
}

static bool may_have_components(void)
{
    return arguments_mention("--het-group", ARGUMENTS_ALL) || arguments_are_heterogeneous();
}

void joint_begin(void)
{
    if (!may_have_components())
        return;
    for (char **entry = environ; *entry; entry++)
        add_word(&joint.environment, *entry);
}

/* The value of a long option at `words[i]`, or NULL. `start` is its shortest spelling. */
static const char *value_at(char **words, int i, const char *start)
{
    const char *equals = strchr(words[i], '=');

    if (strncmp(words[i], start, strlen(start)) != 0)
        return NULL;
    return equals ? equals + 1 : words[i + 1];
}

static const char *find_value(char **words, int end, const char *start)
{
    const char *found = NULL;

    for (int i = 1; i < end; i++)
        found = value_at(words, i, start) ? value_at(words, i, start) : found;
    return found;
}

static void read_groups(struct rankset *groups, const char *list)
{
    const char *start = list ? list + strspn(list, "[") : "";
    char *plain = strndup(start, strcspn(start, "]"));

    if (!plain || rankset_parse(groups, plain, NULL) < 0 || !groups->count)
        rankset_add(groups, joint.index, joint.index);
    free(plain);
}

static bool slurm_can_give(const struct request *request)
{
    const int64_t *amounts = request->groups[0].amounts;

    return request->group_count == 1 && request->resources.custom_count == 0 &&
           amounts[RESOURCE_CPU] % AMOUNT_ONE == 0 && amounts[RESOURCE_GPU] % AMOUNT_ONE == 0;
}

static void add_count(const char *option, int64_t count)
{
    if (count > 0) {
        text_add(&joint.words, "--%s=%" PRId64, option, count);
        add_word(&joint.words, "");
    }
}

static void add_bundles(const char *spec, const char *tasks, const struct rankset *groups)
{
    struct request request = {0};

    if (request_parse(&request, spec, NULL) < 0 || !slurm_can_give(&request))
        options_refuse("component %" PRIu32
                       ": --mesh-bundles must be one group with whole CPUs and "
                       "GPUs here, such as 8:role=actor:cpu=2: for more, leave out \":\" and use "
                       "--multi-prog",
                       joint.index);
    if (tasks && strtoul(tasks, NULL, 10) != request.bundle_count)
        options_refuse("component %" PRIu32 ": -n disagrees with --mesh-bundles, which has %" PRIu32
                       ", one for each rank: leave out -n",
                       joint.index, request.bundle_count);

    const struct group *group = &request.groups[0];
    int64_t cpus = totals_bundle_cpus(&request, group);

    add_word(&joint.words, "--mesh");
    add_count("ntasks", group->count);
    add_count("cpus-per-task", cpus);
    add_count("gpus-per-task", group->amounts[RESOURCE_GPU] / AMOUNT_ONE);
    add_count("mem-per-cpu", howmany(totals_whole(group->amounts[RESOURCE_MEM]), cpus));
    for (uint32_t g = rankset_next(groups, 0); *group->role && g != RANK_NONE;
         g = rankset_next(groups, g + 1))
        text_add(&joint.roles, "%" PRIu32 "=%s ", g, group->role);
    request_clear(&request);
}

/* A component without an --export of its own has that of a variable, or of the one before. */
static void add_export(const char *own)
{
    const char *export = own ? own : getenv("SRUN_EXPORT_ENV");

    export = export ? export : getenv("SLURM_EXPORT_ENV");
    joint.export = export ? export : joint.export;
    text_add(&joint.words, "--export=" ENV_TICKET "," ENV_PARTS "," ENV_ROLES ",%s",
             joint.export ? joint.export : "ALL");
    add_word(&joint.words, "");
}

/* Copies the options, but for the bundles, and adds ours. */
static void add_options(char **words, int end, const struct rankset *groups)
{
    const char *bundles = find_value(words, end, "--mesh-b");
    const char *tasks = NULL;

    for (int i = 0; i < end; i++) {
        if (strncmp(words[i], "-n", 2) == 0)
            tasks = words[i][2] ? words[i] + 2 : words[i + 1];
        if (strcmp(words[i], "--ntasks") == 0 || strncmp(words[i], "--ntasks=", 9) == 0)
            tasks = value_at(words, i, "--ntasks");
        if (!value_at(words, i, "--mesh-b"))
            add_word(&joint.words, words[i]);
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

_Noreturn static void run_again(void)
{
    if (joint.group_count > rankset_size(&joint.groups))
        options_refuse(
            "a mesh takes each --het-group once: use --multi-prog for two commands in one");
    text_add(&joint.environment, ENV_JOINED "= %s", text_string(&joint.roles));
    add_word(&joint.environment, "");

    char **argv = list_words(&joint.words);
    char **envp = list_words(&joint.environment);
    char *program = realpath("/proc/self/exe", NULL);

    if (argv && envp && program)
        execve(program, argv, envp);
    options_refuse("mesh: cannot run srun again: %m");
}

/* Returns whether it was the last. */
static bool add_component(char **words, int count, const struct rankset *groups)
{
    int end = MIN(optind, count);
    int next = end;

    while (next < count && strcmp(words[next], ":") != 0)
        next++;
    end -= strcmp(words[end - 1], "--") == 0;
    add_options(words, end, groups);
    for (int i = end; i < next; i++)
        add_word(&joint.words, words[i]);
    joint.start += next;
    joint.index++;
    joint.group_count += rankset_size(groups);
    rankset_add_set(&joint.groups, groups);
    joint.passes = 0;
    return next == count;
}

bool joint_collect(bool is_mesh)
{
    struct rankset groups = {0};
    int count;
    char **words = arguments_all(&count) + joint.start;

    if (!may_have_components() || getenv(ENV_JOINED))
        return false;
    read_groups(&groups, find_value(words, optind, "--het-group"));

    bool single = joint.index == 0 && rankset_size(&groups) == 1 && !arguments_are_heterogeneous();
    bool last = single || (++joint.passes == rankset_size(&groups) &&
                           add_component(words, count - joint.start, &groups));

    rankset_clear(&groups);
    if (last && is_mesh && !single)
        run_again();
    return !last;
}
