/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/sampler/specimen.h"

/* A rank under study. It remembers its last sample, to tell what has moved since. */
struct subject;

struct subject *subject_create(uint32_t rank, pid_t pid);
void subject_destroy(struct subject *subject);

/* Samples the rank into `survey`. A rank that has just ended counts as progress. */
void subject_sample(struct subject *subject, const struct orders *orders, json_t *survey);
