/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Generates documentation from the tables of options and policies.
 *
 *   options              prints the options in the form of --help, for slurm-mesh(7)
 *   options --markdown   copies docs/options.md from stdin to stdout, with its tables regenerated
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/options/settings.h"

#define OPTIONS_MARKER "<!-- `make update-docs` generates the table of options. -->\n"
#define POLICIES_MARKER "<!-- `make update-docs` generates the table of policies. -->\n"

static void print_help(void)
{
    for (enum setting setting = 0; setting < SETTING_COUNT; setting++) {
        const struct setting_info *info = setting_info(setting);

        printf(setting == SETTING_NAME ? "  --%s[=%s]  " : "  --%s=%s  ", info->flag,
               info->argument);
        printf("%s.", info->help);
        if (info->fallback)
            printf(" The default is %s.", info->fallback);
        if (info->live)
            printf(" It can be changed while the mesh runs.");
        if (info->of_job)
            printf(" It belongs to the job, and does not make a step a mesh.");
        if (!info->no_site_default)
            printf(" Site key: %s.", info->key);
        printf(" Variable: %s.\n", info->variable);
    }
}

/* Prints one cell of a Markdown table between `quote`s. A NULL text gives an empty cell. */
static void print_cell(const char *quote, const char *text)
{
    if (text) {
        printf(" %s", quote);
        for (; *text; text++)
            printf(*text == '|' ? "\\%c" : "%c", *text);
        printf("%s", quote);
    }
    printf(" |");
}

static void print_options(void)
{
    puts("| Flag | Argument | Default | Meaning | Variable | Site key | Live | Job |");
    puts("|---|---|---|---|---|---|---|---|");
    for (enum setting setting = 0; setting < SETTING_COUNT; setting++) {
        const struct setting_info *info = setting_info(setting);

        printf("| `--%s` |", info->flag);
        print_cell("`", info->argument);
        print_cell("`", info->fallback);
        print_cell("", info->help);
        print_cell("`", info->variable);
        print_cell("`", info->no_site_default ? NULL : info->key);
        print_cell("", info->live ? "yes" : NULL);
        print_cell("", info->of_job ? "yes" : NULL);
        putchar('\n');
    }
}

static void print_policies(void)
{
    puts("| Policy | Effect | Also for `--mesh-on-hang` | Severity |");
    puts("|---|---|---|---|");
    for (const struct policy *policy = policy_table; policy < policy_table + POLICY_COUNT; policy++)
        printf("| `%s` | %s | %s | %d |\n", policy->name, policy->effect,
               policy->for_hangs ? "yes" : "no", policy->severity);
}

/* Replaces the table rows that follow each marker, and copies all other lines. */
static void regenerate_page(void)
{
    char *line = NULL;
    size_t size = 0;
    bool in_old_table = false;

    while (getline(&line, &size, stdin) > 0) {
        if (in_old_table && line[0] == '|')
            continue;
        fputs(line, stdout);
        in_old_table = true;
        if (strcmp(line, OPTIONS_MARKER) == 0)
            print_options();
        else if (strcmp(line, POLICIES_MARKER) == 0)
            print_policies();
        else
            in_old_table = false;
    }
    free(line);
}

int main(int argc, char **argv)
{
    if (argc == 1) {
        print_help();
    } else if (argc == 2 && strcmp(argv[1], "--markdown") == 0) {
        regenerate_page();
    } else {
        fprintf(stderr, "Usage: %s [--markdown]\n", argv[0]);
        return 2;
    }
    return ferror(stdin) || fflush(stdout) != 0 || ferror(stdout);
}
