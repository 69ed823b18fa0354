/* SPDX-License-Identifier: MIT */
#pragma once

#define SCRIPT_WORDS_MAX 1024

/* Cuts the #SBATCH lines at the top of a batch script into words, in place and as sbatch would, and
 * returns how many there are. Those past SCRIPT_WORDS_MAX are left out. */
int script_directives(char *script, char *words[SCRIPT_WORDS_MAX]);
