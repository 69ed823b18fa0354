/* SPDX-License-Identifier: MIT */
#include "common/restart/assumption.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SEPARATORS " \t\n\"';"

static const char *const node_counts[] = {"nnodes",    "nnode",       "nodes",
                                          "numnodes",  "nummachines", "numhosts",
                                          "nodecount", "countnode",   NULL};
static const char *const task_counts[] = {"worldsize", "numprocesses", NULL};
static const char *const masters[] = {
    "masteraddr", "masteraddress",      "masterip",     "masterhost",    "masternode", "headnode",
    "headnodeip", "coordinatoraddress", "rdzvendpoint", "mainprocessip", NULL};

/* These name a host only in a URL: "auto" and "xavier" are none. */
static const char *const master_urls[] = {"disturl", "initmethod", NULL};

/* Reads the next setting at or after `*text`, and moves on by one word. */
static bool next_setting(const char **text, struct assumption *setting)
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
        *setting = (struct assumption){0};
        snprintf(setting->name, sizeof(setting->name), "%.*s", (int)length, word);
        snprintf(setting->value, sizeof(setting->value), "%.*s", (int)strcspn(value, SEPARATORS),
                 value);
        return true;
    }
}

/* Of a name such as "trainer.num_nodes", only the last part counts. */
static bool is_among(const struct assumption *setting, const char *const *names)
{
    const char *dot = strrchr(setting->name, '.');
    char letters[sizeof(setting->name)] = "";
    size_t count = 0;

    for (const char *c = dot ? dot : setting->name; *c; c++) {
        if (isalnum((unsigned char)*c))
            letters[count++] = (char)tolower((unsigned char)*c);
    }
    while (*names && strcmp(*names, letters) != 0)
        names++;
    return *names;
}

bool assumption_of_count(struct assumption *found, const char *text, int64_t nodes, int64_t tasks)
{
    while (next_setting(&text, found)) {
        char *end;
        int64_t least = strtoll(found->value, &end, 10); /* torchrun also takes MIN:MAX */

        found->of_tasks = is_among(found, task_counts);
        if (end != found->value && (!*end || *end == ':') &&
            (found->of_tasks ? least == tasks : least == nodes && is_among(found, node_counts)))
            return true;
    }
    return false;
}

static bool names_one_host(const char *host)
{
    return isalnum((unsigned char)*host) && strcmp(host, "localhost") != 0 &&
           strcmp(host, "0.0.0.0") != 0 && strncmp(host, "127.", 4) != 0;
}

bool assumption_of_master(struct assumption *found, const char *text)
{
    while (next_setting(&text, found)) {
        char *host = found->value;
        const char *scheme = strstr(host, "://");

        if (scheme)
            memmove(host, scheme + 3, strlen(scheme + 3) + 1);
        host[strcspn(host, ":")] = '\0';
        if ((is_among(found, masters) || (scheme && is_among(found, master_urls))) &&
            names_one_host(host))
            return true;
    }
    return false;
}
