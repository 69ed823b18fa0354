/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "common/options/site.h"
#include "plugin/client/tether.h"
#include "plugin/launcher/invocation.h"

/* The state of a launcher. */
struct launch {
    enum tool tool;
    const struct invocation *typed; /* what the user ran */
    struct settings settings;
    struct site site;
    bool advisory; /* sbatch has read its script from standard input, and cannot be run again */

    char job[32]; /* the job's id; empty until there is one */
    bool own_job; /* the job was made for this srun */
    char token[33];
    char name[96]; /* the mesh's, once it is known */
    uint32_t attempt;
    struct tether *tether; /* holds the mesh `token`; NULL if there is no controller */

    int wake;          /* readable when a signal has come: call launch_interrupted */
    int ending_signal; /* the signal by which the user ended the run, or 0 */
    int64_t last_interrupt;

    struct claim *claim; /* belongs to bundles.h */
};

/* Takes the signals that have come, while no srun runs. Returns whether the user wants to end. */
bool launch_interrupted(struct launch *launch);

/* Waits until `deadline` on the steady clock. Returns false, sooner, if the user wants to end. */
bool launch_pause(struct launch *launch, int64_t deadline);

/* Prints "mesh NAME: " and a line on stderr. */
void launch_say(const struct launch *launch, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
