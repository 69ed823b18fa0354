/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

/* smesh-warden is how spank_mesh.so, which has only libc, reaches the controller of a job that has
 * options of its own:
 *
 *   smesh-warden ANCHOR   starts the controller, and starts it again until the process ANCHOR ends
 *   smesh-warden          tells the controller on which nodes a step is starting
 *
 * It reads one packet from WARDEN_FD: "JOB", "JOB.STEP", or for a salloc --no-shell, which never
 * says what its job is, "?SESSION.TIME" with the wall time at which it began. It answers with
 * WARDEN_DONE or a sentence. */
#define WARDEN_FD 3
#define WARDEN_DONE "."
