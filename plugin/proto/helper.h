/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

/* How srun's plugin and its keeper talk: a datagram for each line, on KEEPER_FD.
 *
 *     smesh-keeper JOB STEP TOKEN ATTEMPT ANCHOR-PID active|passive launched|plain
 *
 * The anchor is 0 unless the job is this srun's own, or that of the launcher that runs it. */
#define KEEPER_FD 3
#define KEEPER_LINE_MAX 32768

/* The first byte of a line. */
enum {
    KEEPER_VARIABLE = 'v', /* before the ticket: NAME=VALUE, for the ranks' nodes */
    KEEPER_TICKET = 't',   /* the ranks may start, with the ticket that follows */
    KEEPER_REFUSAL = 'r',  /* they may not, for the reason that follows */
    KEEPER_QUIT = 'q',     /* srun waits for a lost node: end it now, with the code that follows */
    KEEPER_DONE = 'd', /* the mesh is closed; srun is to return the code that follows, if not 0 */
    KEEPER_SRUN_ENDS = 'e', /* from srun */
};
