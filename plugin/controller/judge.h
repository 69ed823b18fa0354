/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/controller/mesh.h"

/* The judge turns evidence into the mesh's verdict, prints it, and applies the mesh's policy. */

/* Notes a rank's end. Returns whether that rank is Failed. */
bool judge_death(struct mesh *mesh, const struct death *death);

/* Makes `verdict` the mesh's, taking the reference, and reacts by `policy`. */
void judge_pronounce(struct mesh *mesh, json_t *verdict, enum policy_index policy);

/* Withdraws the verdict if it is of that kind and nothing was stopped for it, saying `why`. */
void judge_withdraw(struct mesh *mesh, const char *kind, const char *why);

/* Offers survivors that stand out as the culprit, for a verdict that names nobody. */
void judge_suspect(struct mesh *mesh, const struct rankset *ranks, const json_t *stack);

/* Slurm has signalled the step: ranks that fail for want of the others are nobody's fault. */
void judge_cancel(struct mesh *mesh, int signal);

/* An agent has got SIGINT from Slurm: a failure at that moment is nobody's fault. */
void judge_interrupt(struct mesh *mesh);

/* Decides now, since no more evidence will come. */
void judge_conclude(struct mesh *mesh);

/* Prints a verdict that was waiting for srun to end. */
void judge_speak(struct mesh *mesh);
