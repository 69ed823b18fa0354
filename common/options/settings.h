/* SPDX-License-Identifier: MIT */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/options/policy.h"
#include "common/text/error.h"
#include "common/text/text.h"

/* The options of a mesh or a job. One table describes each: flags, variables, site defaults and
 * `smesh update` all follow from it. Nothing here needs more than libc. */
enum setting {
    SETTING_NAME,
    SETTING_SHAPE,
    SETTING_ENV,
    SETTING_ON_FAILURE,
    SETTING_RESTARTS,
    SETTING_SPARES,
    SETTING_HANG,
    SETTING_ON_HANG,
    SETTING_READY,
    SETTING_WATCHDOG,
    SETTING_LOST,
    SETTING_GRACE,
    SETTING_BUNDLES,
    SETTING_STRATEGY,
    SETTING_LEASE,
    SETTING_RESOURCES,
    SETTING_IDLE,
    SETTING_TTL,
    SETTING_AVOID,
    SETTING_COUNT,
};

/* The value of SETTING_ENV. */
enum rank_env {
    RANK_ENV_TORCH,
    RANK_ENV_NONE
};

/* Where a value came from. A later one outranks an earlier one. */
enum origin {
    ORIGIN_DEFAULT,
    ORIGIN_SITE,
    ORIGIN_JOB,
    ORIGIN_VARIABLE,
    ORIGIN_FLAG
};

struct setting_info {
    const char *key;      /* "on-failure", in plugstack.conf and `smesh update` */
    const char *flag;     /* "mesh-on-failure" */
    const char *variable; /* "SMESH_ON_FAILURE" */
    const char *argument; /* "TIME", for help */
    const char *fallback; /* the default, or NULL */
    const char *help;
    bool of_job;          /* belongs to the job, and does not make a step a mesh */
    bool live;            /* can be changed while the mesh runs */
    bool no_site_default; /* it fits only some jobs */
    int (*parse)(const char *text, int64_t *number, struct error *error);
};

const struct setting_info *setting_info(enum setting setting);

/* By key, in any letter case and with _ for -. SETTING_COUNT if there is none. */
enum setting setting_find(const char *key);

/* A value for each setting. Start from {0}, which means all defaults. */
struct settings {
    char *text[SETTING_COUNT];
    enum origin origin[SETTING_COUNT];
};

#define SETTING_TEXT_MAX 16384

void settings_clear(struct settings *settings);

/* Checks `text`, and keeps it unless the present value outranks `origin`. The error message of a
 * refusal starts with the text, for the caller to put "--mesh-hang=" before it. */
int settings_set(struct settings *settings, enum setting setting, const char *text,
                 enum origin origin, struct error *error);

/* Back to the default. */
void settings_unset(struct settings *settings, enum setting setting);

/* The text that was set, else the default, else NULL. */
const char *settings_text(const struct settings *settings, enum setting setting);

/* The same as a number: a duration (0 for off), a count, or one of the enums above. */
int64_t settings_number(const struct settings *settings, enum setting setting);

/* The policy that SETTING_ON_FAILURE or SETTING_ON_HANG chooses. */
const struct policy *settings_policy(const struct settings *settings, enum setting setting);

/* Whether either policy restarts. */
bool settings_restart(const struct settings *settings);

/* Settings pass between our programs as one line of text, which keeps the origins. Decoding
 * replaces all that `settings` held. */
void settings_encode(const struct settings *settings, struct text *out);
int settings_decode(struct settings *settings, const char *encoded, struct error *error);
