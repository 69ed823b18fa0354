/* SPDX-License-Identifier: MIT */
#include "common/restart/rendezvous_check.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/text/prefix.h"

#define SEPARATORS " \t\n\"';"

static const char *const node_count_names[] = {"nnodes",    "nnode",       "nodes",
                                               "numnodes",  "nummachines", "numhosts",
                                               "nodecount", "countnode",   NULL};
static const char *const task_count_names[] = {"worldsize", "numprocesses", NULL};
static const char *const master_names[] = {
    "masteraddr", "masteraddress",      "masterip",     "masterhost",    "masternode", "headnode",
    "headnodeip", "coordinatoraddress", "rdzvendpoint", "mainprocessip", NULL};

/* These name a host only if the value is a URL, and not a word such as "auto" or "xavier". */
static const char *const master_url_names[] = {"disturl", "initmethod", NULL};

/* Reads the next argument at or after `*text`, and advances `*text` by one word. */
static bool next_arg(const char **text, struct rendezvous_arg *arg)
{
    for (;;) {
        const char *word = *text + strspn(*text, SEPARATORS);
        size_t length = strcspn(word, SEPARATORS "=");
        const char *value = word + length;

        if (!*word)
            return false;
        *text = value + strcspn(value, SEPARATORS);
        if (*value != '=' && *word != '-')
            continue;
        value += *value == '=' ? 1 + strspn(value + 1, "\"'") : strspn(value, " \t\"'");
        *arg = (struct rendezvous_arg){0};
        snprintf(arg->name, sizeof(arg->name), "%.*s", (int)length, word);
        snprintf(arg->value, sizeof(arg->value), "%.*s", (int)strcspn(value, SEPARATORS), value);
        return true;
    }
}

/* Of a name such as "trainer.num_nodes", only the last part counts. */
static bool has_name(const struct rendezvous_arg *arg, const char *const *names)
{
    const char *dot = strrchr(arg->name, '.');
    char letters[sizeof(arg->name)] = "";
    size_t count = 0;

    for (const char *c = dot ? dot : arg->name; *c; c++) {
        if (isalnum((unsigned char)*c))
            letters[count++] = (char)tolower((unsigned char)*c);
    }
    while (*names && strcmp(*names, letters) != 0)
        names++;
    return *names;
}

bool rendezvous_find_count(struct rendezvous_arg *found, const char *text, int64_t nodes,
                           int64_t tasks)
{
    while (next_arg(&text, found)) {
        char *end;
        int64_t least = strtoll(found->value, &end, 10); /* torchrun also takes MIN:MAX */

        found->of_tasks = has_name(found, task_count_names);
        if (end != found->value && (!*end || *end == ':') &&
            (found->of_tasks ? least == tasks
                             : least == nodes && has_name(found, node_count_names)))
            return true;
    }
    return false;
}

static bool is_remote_host(const char *host)
{
    return isalnum((unsigned char)*host) && strcmp(host, "localhost") != 0 &&
           strcmp(host, "0.0.0.0") != 0 && !starts_with(host, "127.");
}

bool rendezvous_find_master(struct rendezvous_arg *found, const char *text)
{
    while (next_arg(&text, found)) {
        char *host = found->value;
        const char *scheme = strstr(host, "://");

        if (scheme)
            memmove(host, scheme + 3, strlen(scheme + 3) + 1);
        host[strcspn(host, ":")] = '\0';
        if ((has_name(found, master_names) || (scheme && has_name(found, master_url_names))) &&
            is_remote_host(host))
            return true;
    }
    return false;
}
