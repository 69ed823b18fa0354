/* SPDX-License-Identifier: MIT */
#pragma once

#include <stdbool.h>

/* What --mesh-on-failure and --mesh-on-hang can ask for. Code tests these fields, and never a
 * policy's name. plugin/controller/decision.c applies a policy to a verdict. */
struct policy {
    const char *name;
    const char *effect; /* for the manual */
    int severity;       /* where both options apply to a verdict, the higher one holds */
    bool for_hangs;     /* --mesh-on-hang takes it too */
    bool prints;        /* the verdict goes to srun's stderr */
    bool aborts;        /* all ranks are stopped */
    bool restarts;      /* a launcher runs the step again; it is arranged when srun starts */
    bool respawns;      /* a supervisor runs the failed rank again; likewise */
};

/* The option parsers look names up here; all other code gets a row from settings_policy. */
static const struct policy policy_table[] = {
    {"ignore", "Records the verdict, and prints nothing", .severity = 0},
    {"warn", "Prints the verdict, and leaves the other ranks running", .severity = 1,
     .for_hangs = true, .prints = true},
    {"abort", "Prints the verdict, and stops all ranks", .severity = 2, .for_hangs = true,
     .prints = true, .aborts = true},
    {"restart", "Stops all ranks, and runs the step again", .severity = 3, .for_hangs = true,
     .prints = true, .aborts = true, .restarts = true},
    {"respawn", "Runs only the failed rank again", .severity = 4, .prints = true, .respawns = true},
};

#define POLICY_COUNT (sizeof(policy_table) / sizeof(*policy_table))

/* For `srun --help`. A unit test keeps them in step with the table. */
#define POLICIES_ON_FAILURE "ignore, warn, abort, restart or respawn"
#define POLICIES_ON_HANG "warn, abort or restart"
