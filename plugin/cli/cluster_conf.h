/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

/* Loads slurm.conf for smesh, before any use of plugin/slurm. libslurm exits if there is none, with
 * many lines on stderr. This function prints one line in their place, and smesh exits with 1. */
void cluster_conf_load(void);
