/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

/* The modes of smesh-helper, which plugin/proto/helper.h describes. Each takes the arguments that
 * follow its name, and returns the program's exit code. */

#define EXIT_USAGE 2

int mesh_main(int argc, char **argv);
int job_main(int argc, char **argv);
