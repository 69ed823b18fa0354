/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/launcher/cmdline.h"

#include <ctype.h>
#include <getopt.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>
#include <utlist.h>

#include "common/text/prefix.h"
#include "common/text/sanitize.h"

/* The options that the launcher reads or removes. An option whose name is a prefix of one of these
 * must be listed too, or getopt would take it for an abbreviation. So must an option whose value
 * may start with a dash. */
static const struct option known_options[] = {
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

#define DIRECTIVE "#SBATCH"
#define BLANKS " \t\r\v\f"

/* All letters are needed to split a word such as "-lN4". The "-" keeps the words in order. */
#define LETTERS "-A:B:b:C:c:D:d:e:F:G:HI::i:J:K::k::L:M:m:N:n:Oo:p:Qq:S:st:vw:x:"
static const char *const letters[] = {
    [TOOL_SRUN] = LETTERS "Elr:T:uW:XZ",
    [TOOL_SBATCH] = LETTERS "a:W",
    [TOOL_SALLOC] = LETTERS,
};

/* An option, or a change to the environment. */
struct item {
    struct item *prev, *next;
    char *word; /* "--nodes=2", "-o", "NAME=VALUE"; or "NAME", to unset it */
};

struct cmdline {
    const char *program;
    struct item *options;
    const char *const *command;
    struct item *variables;
    bool failed;
};

__attribute__((format(printf, 3, 0))) static void
append(struct cmdline *cmdline, struct item **list, const char *format, va_list arguments)
{
    struct item *item = calloc(1, sizeof(*item));

    if (!item || vasprintf(&item->word, format, arguments) < 0) {
        cmdline->failed = true;
        free(item);
        return;
    }
    DL_APPEND(*list, item);
}

/* Known options are stored as --NAME or --NAME=VALUE. Returns NULL if `item` is not `name`. */
static const char *option_value(const struct item *item, const char *name)
{
    const char *rest = starts_with(item->word, "--") ? skip_prefix(item->word + 2, name) : NULL;

    return rest && *rest ? skip_prefix(rest, "=") : rest;
}

static void remove_item(struct item **list, struct item *item)
{
    DL_DELETE(*list, item);
    free(item->word);
    free(item);
}

static const struct option *find_by_letter(const struct option *table, int letter)
{
    for (const struct option *option = table; option->name; option++) {
        if (option->val == letter)
            return option;
    }
    return NULL;
}

/* Slurm still takes two old spellings. */
static const char *canonical_name(const struct option *option)
{
    if (strcmp(option->name, "cpu_bind") == 0)
        return "cpu-bind";
    return strcmp(option->name, "tasks-per-node") == 0 ? "ntasks-per-node" : option->name;
}

static void add_parsed_option(struct cmdline *cmdline, const struct option *option, int letter)
{
    if (option && optarg)
        cmdline_add(cmdline, "--%s=%s", canonical_name(option), optarg);
    else if (option)
        cmdline_add(cmdline, "--%s", option->name);
    else
        cmdline_add(cmdline, "-%c%s", letter, optarg ? optarg : "");
    if (!option && optarg && !*optarg)
        cmdline_add(cmdline, "%s", "");
}

/* An unknown long option is copied unchanged, and so is its value if that is a separate word. Slurm
 * has already validated both. */
static void parse_options(struct cmdline *cmdline, enum tool tool, char *const *argv, int end)
{
    const struct option *table = tool == TOOL_SRUN ? known_options : known_options + SRUN_ONLY;

    opterr = 0;
    optind = 0;
    for (;;) {
        int index = -1;
        int letter = getopt_long(end, argv, letters[tool], table, &index);

        if (letter == -1)
            return;
        if (letter == '?' || letter == 1)
            cmdline_add(cmdline, "%s", argv[optind - 1]);
        else
            add_parsed_option(cmdline, index >= 0 ? &table[index] : find_by_letter(table, letter),
                              letter);
    }
}

static struct cmdline *create(const char *program, const char *const *command)
{
    struct cmdline *cmdline = malloc(sizeof(*cmdline));

    if (cmdline)
        *cmdline = (struct cmdline){.program = program, .command = command};
    return cmdline;
}

struct cmdline *cmdline_parse(enum tool tool, const char *program, char *const *argv, int command)
{
    struct cmdline *cmdline = create(program, (const char *const *)argv + command);

    if (cmdline)
        parse_options(cmdline, tool, argv, command);
    return cmdline;
}

/* Returns NULL at the end of the line, or at a comment. */
static char *next_word(char **rest)
{
    char *word = *rest + strspn(*rest, BLANKS);
    char *to = word;
    char *from = word;
    char quote = 0;

    if (*word == '\0' || *word == '#')
        return NULL;
    for (; *from && (quote || (!isspace((unsigned char)*from) && *from != '#')); from++) {
        if (*from == '\\' && from[1])
            *to++ = *++from;
        else if (*from == quote)
            quote = 0;
        else if (!quote && (*from == '"' || *from == '\''))
            quote = *from;
        else
            *to++ = *from;
    }
    *rest = isspace((unsigned char)*from) ? from + 1 : to;
    *to = '\0';
    return word;
}

int cmdline_split_directives(char *script, char *words[DIRECTIVE_WORDS_MAX])
{
    int count = 0;

    for (char *line; (line = strsep(&script, "\n"));) {
        char first = line[strspn(line, BLANKS)];

        if (first && first != '#')
            break;
        if (!starts_with(line, DIRECTIVE))
            continue;
        line += strlen(DIRECTIVE);
        while (count < DIRECTIVE_WORDS_MAX && (words[count] = next_word(&line)))
            count++;
    }
    return count;
}

struct cmdline *cmdline_create_like(const struct cmdline *cmdline, const char *const *command)
{
    return create(cmdline->program, command);
}

struct cmdline *cmdline_copy(const struct cmdline *cmdline)
{
    struct cmdline *copy = create(cmdline->program, cmdline->command);

    if (!copy)
        return NULL;
    copy->failed = cmdline->failed;
    for (const struct item *item = cmdline->options; item; item = item->next)
        cmdline_add(copy, "%s", item->word);
    for (const struct item *item = cmdline->variables; item; item = item->next)
        cmdline_putenv(copy, "%s", item->word);
    return copy;
}

void cmdline_destroy(struct cmdline *cmdline)
{
    if (!cmdline)
        return;
    while (cmdline->options)
        remove_item(&cmdline->options, cmdline->options);
    while (cmdline->variables)
        remove_item(&cmdline->variables, cmdline->variables);
    free(cmdline);
}

const char *cmdline_value(const struct cmdline *cmdline, const char *name)
{
    const char *value = NULL;

    for (const struct item *item = cmdline->options; item; item = item->next) {
        if (option_value(item, name))
            value = option_value(item, name);
    }
    return value;
}

const char *cmdline_value_or_env(const struct cmdline *cmdline, const char *name,
                                 const char *variable)
{
    const char *value = cmdline_value(cmdline, name);

    return value ? value : getenv(variable);
}

int64_t cmdline_number(const char *value, char **end)
{
    char *rest = "";
    int64_t number = value ? strtoll(value, &rest, 10) : 0;
    int64_t unit = rest != value && (*rest == 'k' || *rest == 'K') ? 1024 : 1;

    if (end)
        *end = rest + (unit > 1);
    return MIN(MAX(number, 0), INT32_MAX / unit) * unit;
}

const char *const *cmdline_command(const struct cmdline *cmdline)
{
    return cmdline->command;
}

void cmdline_remove(struct cmdline *cmdline, const char *name)
{
    struct item *item;
    struct item *next;

    DL_FOREACH_SAFE(cmdline->options, item, next) {
        if (option_value(item, name))
            remove_item(&cmdline->options, item);
    }
}

void cmdline_add(struct cmdline *cmdline, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    append(cmdline, &cmdline->options, format, arguments);
    va_end(arguments);
}

void cmdline_add_words(struct cmdline *cmdline, const char *words)
{
    for (size_t length; (length = strcspn(words, " ")); words += length + (words[length] == ' '))
        cmdline_add(cmdline, "%.*s", (int)length, words);
}

void cmdline_putenv(struct cmdline *cmdline, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    append(cmdline, &cmdline->variables, format, arguments);
    va_end(arguments);
}

void cmdline_unsetenv(struct cmdline *cmdline, const char *name)
{
    cmdline_putenv(cmdline, "%.*s", (int)strcspn(name, "="), name);
}

int cmdline_exec(const struct cmdline *cmdline, struct error *error)
{
    const struct item *item;
    size_t options;
    size_t words = 0;
    size_t used = 0;

    DL_COUNT(cmdline->options, item, options);
    while (cmdline->command[words])
        words++;

    const char **argv = cmdline->failed ? NULL : calloc(options + words + 3, sizeof(*argv));

    if (!argv)
        return error_set(error, "out of memory");
    argv[used++] = cmdline->program;
    for (item = cmdline->options; item; item = item->next)
        argv[used++] = item->word;
    if (words > 0 && *cmdline->command[0] == '-')
        argv[used++] = "--";
    memcpy(argv + used, cmdline->command, words * sizeof(*argv));

    /* glibc's putenv removes a variable that is given without a value. */
    for (item = cmdline->variables; item; item = item->next)
        putenv(item->word);
    execv(cmdline->program, (char *const *)argv);
    error_errno(error, "cannot run %s", SANITIZED(cmdline->program, 256));
    free(argv);
    return -1;
}
