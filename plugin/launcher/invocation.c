/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/launcher/invocation.h"

#include <getopt.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>
#include <utlist.h>

#include "common/text/sanitize.h"

/* The options that the launcher reads or drops. One whose name begins another's must be here too,
 * or it would be taken for an abbreviation; and one whose value may start with a dash. */
static const struct option known[] = {
    /* The first SRUN_ONLY mean something else to sbatch or salloc. */
    {"kill-on-bad-exit", optional_argument, NULL, 'K'},
    {"wait", required_argument, NULL, 'W'},

    {"begin", required_argument, NULL, 'b'},
    {"clusters", required_argument, NULL, 'M'},
    {"comment", required_argument, NULL, 0},
    {"constraint", required_argument, NULL, 'C'},
    {"core-spec", required_argument, NULL, 'S'},
    {"cpu-bind", required_argument, NULL, 0},
    {"cpu_bind", required_argument, NULL, 0},
    {"cpus-per-gpu", required_argument, NULL, 0},
    {"cpus-per-task", required_argument, NULL, 'c'},
    {"disable-status", no_argument, NULL, 'X'},
    {"distribution", required_argument, NULL, 'm'},
    {"exact", no_argument, NULL, 0},
    {"exclude", required_argument, NULL, 'x'},
    {"exclusive", optional_argument, NULL, 0},
    {"gpu-bind", required_argument, NULL, 0},
    {"gpus", required_argument, NULL, 'G'},
    {"gpus-per-node", required_argument, NULL, 0},
    {"gpus-per-socket", required_argument, NULL, 0},
    {"gpus-per-task", required_argument, NULL, 0},
    {"gres", required_argument, NULL, 0},
    {"het-group", required_argument, NULL, 0},
    {"immediate", optional_argument, NULL, 'I'},
    {"input", required_argument, NULL, 'i'},
    {"job-name", required_argument, NULL, 'J'},
    {"jobid", required_argument, NULL, 0},
    {"mem", required_argument, NULL, 0},
    {"mem-per-cpu", required_argument, NULL, 0},
    {"mem-per-gpu", required_argument, NULL, 0},
    {"mincpus", required_argument, NULL, 0},
    {"mpi", required_argument, NULL, 0},
    {"multi-prog", no_argument, NULL, 0},
    {"no-allocate", no_argument, NULL, 'Z'},
    {"no-kill", optional_argument, NULL, 'k'},
    {"nodefile", required_argument, NULL, 'F'},
    {"nodelist", required_argument, NULL, 'w'},
    {"nodes", required_argument, NULL, 'N'},
    {"ntasks", required_argument, NULL, 'n'},
    {"ntasks-per-gpu", required_argument, NULL, 0},
    {"ntasks-per-node", required_argument, NULL, 0},
    {"overcommit", no_argument, NULL, 'O'},
    {"partition", required_argument, NULL, 'p'},
    {"pty", no_argument, NULL, 0},
    {"quiet", no_argument, NULL, 'Q'},
    {"quit-on-interrupt", no_argument, NULL, 0},
    {"relative", required_argument, NULL, 'r'},
    {"tasks-per-node", required_argument, NULL, 0},
    {"time", required_argument, NULL, 't'},
    {"wrap", required_argument, NULL, 0},
    {"x11", optional_argument, NULL, 0},
    {0},
};

#define SRUN_ONLY 2

/* Every letter must be known, to tell where one ends in "-lN4". The "-" keeps the words in order.
 */
#define LETTERS "-A:B:b:C:c:D:d:e:F:G:HI::i:J:K::k::L:M:m:N:n:Oo:p:Qq:S:st:vw:x:"
static const char *const letters[] = {
    [TOOL_SRUN] = LETTERS "Elr:T:uW:XZ",
    [TOOL_SBATCH] = LETTERS "a:W",
    [TOOL_SALLOC] = LETTERS,
};

/* An option, a word of the command, or a change to the environment. */
struct item {
    struct item *prev, *next;
    char *word; /* "--nodes=2", "-o", "NAME=VALUE"; or "NAME", to unset it */
};

struct invocation {
    const char *program;
    struct item *options;
    struct item *command;
    struct item *variables;
    bool failed;
};

__attribute__((format(printf, 3, 0))) static void append_list(struct invocation *invocation,
                                                              struct item **list,
                                                              const char *format, va_list arguments)
{
    struct item *item = calloc(1, sizeof(*item));

    if (!item || vasprintf(&item->word, format, arguments) < 0) {
        invocation->failed = true;
        free(item);
        return;
    }
    DL_APPEND(*list, item);
}

__attribute__((format(printf, 3, 4))) static void
append(struct invocation *invocation, struct item **list, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    append_list(invocation, list, format, arguments);
    va_end(arguments);
}

/* Known options are kept as --NAME or --NAME=VALUE. Returns the value, or NULL for another word. */
static const char *value_in(const struct item *item, const char *name)
{
    size_t length = strlen(name);

    if (strncmp(item->word, "--", 2) != 0 || strncmp(item->word + 2, name, length) != 0)
        return NULL;

    const char *rest = item->word + 2 + length;

    if (*rest == '=')
        return rest + 1;
    return *rest ? NULL : rest;
}

static void discard(struct item **list, struct item *item)
{
    DL_DELETE(*list, item);
    free(item->word);
    free(item);
}

static const struct option *known_by_letter(const struct option *table, int letter)
{
    for (const struct option *option = table; option->name; option++) {
        if (option->val == letter)
            return option;
    }
    return NULL;
}

/* Slurm still takes two old spellings. */
static const char *name_of(const struct option *option)
{
    if (strcmp(option->name, "cpu_bind") == 0)
        return "cpu-bind";
    return strcmp(option->name, "tasks-per-node") == 0 ? "ntasks-per-node" : option->name;
}

static void keep_option(struct invocation *invocation, const struct option *option, int letter)
{
    struct item **list = &invocation->options;

    if (option && optarg)
        append(invocation, list, "--%s=%s", name_of(option), optarg);
    else if (option)
        append(invocation, list, "--%s", option->name);
    else
        append(invocation, list, "-%c%s", letter, optarg ? optarg : "");
    if (!option && optarg && !*optarg)
        append(invocation, list, "%s", "");
}

/* A long option that is not known is kept as it stands, and so is the word after it, if that is its
 * value. Slurm has checked both. */
static void parse_options(struct invocation *invocation, enum tool tool, char *const *argv, int end)
{
    const struct option *table = tool == TOOL_SRUN ? known : known + SRUN_ONLY;

    opterr = 0;
    optind = 0;
    for (;;) {
        int index = -1;
        int letter = getopt_long(end, argv, letters[tool], table, &index);

        if (letter == -1)
            return;
        if (letter == '?' || letter == 1)
            append(invocation, &invocation->options, "%s", argv[optind - 1]);
        else
            keep_option(invocation, index >= 0 ? &table[index] : known_by_letter(table, letter),
                        letter);
    }
}

static struct invocation *create(const char *program, const char *const *command)
{
    struct invocation *invocation = calloc(1, sizeof(*invocation));

    if (!invocation)
        return NULL;
    invocation->program = program;
    for (; command && *command; command++)
        append(invocation, &invocation->command, "%s", *command);
    return invocation;
}

struct invocation *invocation_parse(enum tool tool, const char *program, char *const *argv,
                                    int command)
{
    struct invocation *invocation = create(program, (const char *const *)argv + command);

    if (invocation)
        parse_options(invocation, tool, argv, command);
    return invocation;
}

struct invocation *invocation_bare(const struct invocation *invocation, const char *const *command)
{
    return create(invocation->program, command);
}

static void copy_list(struct invocation *copy, struct item **to, const struct item *from)
{
    for (; from; from = from->next)
        append(copy, to, "%s", from->word);
}

struct invocation *invocation_copy(const struct invocation *invocation)
{
    struct invocation *copy = create(invocation->program, NULL);

    if (!copy)
        return NULL;
    copy->failed = invocation->failed;
    copy_list(copy, &copy->options, invocation->options);
    copy_list(copy, &copy->command, invocation->command);
    copy_list(copy, &copy->variables, invocation->variables);
    return copy;
}

static void free_list(struct item *item)
{
    while (item) {
        struct item *next = item->next;

        free(item->word);
        free(item);
        item = next;
    }
}

void invocation_destroy(struct invocation *invocation)
{
    if (!invocation)
        return;
    free_list(invocation->options);
    free_list(invocation->command);
    free_list(invocation->variables);
    free(invocation);
}

const char *invocation_value(const struct invocation *invocation, const char *name)
{
    const char *value = NULL;

    for (const struct item *item = invocation->options; item; item = item->next) {
        if (value_in(item, name))
            value = value_in(item, name);
    }
    return value;
}

int64_t invocation_number(const char *value, char **end)
{
    char *rest = "";
    int64_t number = value ? strtoll(value, &rest, 10) : 0;
    int64_t unit = rest != value && (*rest == 'k' || *rest == 'K') ? 1024 : 1;

    if (end)
        *end = rest + (unit > 1);
    return MIN(MAX(number, 0), INT32_MAX / unit) * unit;
}

const char *invocation_word(const struct invocation *invocation, int index)
{
    const struct item *item = invocation->command;

    while (item && index-- > 0)
        item = item->next;
    return item ? item->word : NULL;
}

void invocation_drop(struct invocation *invocation, const char *name)
{
    struct item *item;
    struct item *next;

    DL_FOREACH_SAFE(invocation->options, item, next) {
        if (value_in(item, name))
            discard(&invocation->options, item);
    }
}

void invocation_add(struct invocation *invocation, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    append_list(invocation, &invocation->options, format, arguments);
    va_end(arguments);
}

void invocation_setenv(struct invocation *invocation, const char *name, const char *value)
{
    append(invocation, &invocation->variables, "%s%s%s", name, value ? "=" : "",
           value ? value : "");
}

static char **fill(char **word, const struct item *item)
{
    for (; item; item = item->next)
        *word++ = item->word;
    return word;
}

int invocation_exec(const struct invocation *invocation, struct error *error)
{
    const struct item *item;
    size_t options;
    size_t words;

    DL_COUNT(invocation->options, item, options);
    DL_COUNT(invocation->command, item, words);

    char **argv = invocation->failed ? NULL : calloc(options + words + 3, sizeof(*argv));

    if (!argv)
        return error_set(error, "out of memory");
    argv[0] = (char *)invocation->program;

    char **word = fill(argv + 1, invocation->options);

    if (invocation->command && *invocation->command->word == '-')
        *word++ = "--";
    fill(word, invocation->command);

    /* glibc's putenv removes a variable that is given without a value. */
    for (item = invocation->variables; item; item = item->next)
        putenv(item->word);
    execv(invocation->program, argv);
    error_errno(error, "cannot run %s", SANITIZED(invocation->program, 256));
    free(argv);
    return -1;
}
