/* SPDX-License-Identifier: MIT */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

#include "common/options/settings.h"
#include "common/wire/ports.h"

/* What the admin wrote after the plugin's path in plugstack.conf. */
struct site {
    char state_dir[PATH_MAX]; /* empty if not set */
    struct port_range ports;
    int64_t comment_interval; /* 0 for off */
    int64_t keep;             /* how long records are kept; 0 for ever */
    bool default_on;
    struct settings defaults;
};

void site_init(struct site *site);
void site_clear(struct site *site);

/* Takes one KEY=VALUE word. A word that is refused changes nothing. */
int site_set(struct site *site, const char *word, struct error *error);

/* Takes words with spaces between, and ignores those that are refused. */
void site_set_line(struct site *site, const char *line);
