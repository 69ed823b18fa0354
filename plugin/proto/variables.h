/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

/* The environment variables that pass between our programs. Programs of two releases can meet in
 * one job, so no name or format here changes. Names start with SLURM to survive --export=NONE. */

/* ---- From the plugin in srun, sbatch or salloc, to the nodes and to its own children ---- */

#define ENV_SETTINGS "SLURM_MESH_SETTINGS" /* settings_encode; its presence makes a step a mesh */
#define ENV_SITE "SLURM_MESH_SITE"         /* the plugin's arguments in plugstack.conf */
#define ENV_TICKET "SLURM_MESH_TICKET"     /* ticket_encode */
#define ENV_PASSIVE "SLURM_MESH_PASSIVE"   /* the step is a mesh only because of default=on */
#define ENV_NO_KILL "SLURM_MESH_NO_KILL"   /* the job has --no-kill, which Slurm does not report */

/* The job's own options, from settings_encode. Every process of the job inherits them. */
#define ENV_JOB_SETTINGS "SLURM_MESH_JOB_SETTINGS"

/* The pid of the command that printed a warning, so that it is not repeated under the launcher. */
#define ENV_WARNED "SLURM_MESH_WARNED"

/* ---- From the launcher, to the plugin in the commands that it runs ---- */

/* This srun is an attempt of the launcher's mesh: "TOKEN ATTEMPT OWNER-PID". The launcher's other
 * sruns have a single word here. Either way the plugin does not exec the launcher again. */
#define ENV_LAUNCH "SLURM_MESH_LAUNCH"

/* The launcher has already processed this command line, so the plugin must not exec it again. */
#define ENV_LAUNCHER_DONE "SLURM_MESH_HANDED_BACK"

/* A socket's descriptor. This srun only holds an allocation: it sends its environment, as
 * NUL-terminated strings followed by an empty one, and exits when the socket closes. */
#define ENV_HOLD_SOCKET "SLURM_MESH_HOLDER"

/* An eventfd, which srun signals once slurmctld has granted its step. */
#define ENV_GRANTED "SLURM_MESH_GRANTED"

/* The result of totals_hint, for the plugin to pass on to the scheduler. */
#define ENV_BUNDLES_HINT "SLURM_MESH_BUNDLES_HINT"

/* Overrides for the ranks' environment: "NAME=VALUE NAME ...". A name without a value is unset. */
#define ENV_RANK_VARIABLES "SLURM_MESH_RANK_VARIABLES"

/* "CPUS/GPUS;" for each rank in order, such as "0-3/0;4-7/1;". CPUS are indexes into the job's CPUs
 * on the rank's node, and GPUS are Slurm's device numbers. A variable is limited to 128 KiB, so the
 * list is split into pages of BINDING_PAGE_RANKS ranks, and page K is in ENV_BINDING "_K". */
#define ENV_BINDING "SLURM_MESH_BINDING"
#define BINDING_PAGE_RANKS 512

/* "NAME RANKS HOSTS;" for each role: "learner 0 n1;actor 1-8 n[1-2];". For a heterogeneous step it
 * comes from smesh-helper. */
#define ENV_ROLES "SLURM_MESH_ROLES"

/* ---- For a heterogeneous step ---- */

/* Set when srun execs itself, to the role of each group that has one: " 0=learner 1=actor ". */
#define ENV_HET_ROLES "SLURM_MESH_JOINED"

/* From smesh-helper: "JOB GROUP RANK-COUNT NODE-COUNT HOSTS;" for each component, in rank order. */
#define ENV_HET_COMPONENTS "SLURM_MESH_PARTS"

/* ---- Between `smesh doctor` and the plugin ---- */

/* Doctor sets this to "?" to learn which plugin Slurm has loaded. The answer is
 * VERSION_PROBE_PREFIX, the version and the plugin's arguments. srun prints it, and slurmstepd
 * stores it here. */
#define ENV_VERSION_PROBE "SLURM_MESH_SIGNATURE"
#define VERSION_PROBE_PREFIX "spank_mesh "

/* ---- From the plugin in slurmstepd, to a rank. These are public, and libsmesh reads them ---- */

#define ENV_MESH_NAME "MESH_NAME"
#define ENV_MESH_RANK "MESH_RANK"
#define ENV_MESH_SIZE "MESH_SIZE"
#define ENV_MESH_RANK_COUNT "MESH_RANK_COUNT" /* the size, if the user has set MESH_SIZE */
#define ENV_MESH_STEP "MESH_STEP"             /* "JOB.STEP", the only step where these count */
#define ENV_MESH_RUN "MESH_RUN"               /* the same in every attempt of a mesh */
#define ENV_MESH_ATTEMPT "MESH_ATTEMPT"       /* under `respawn`, the rank's incarnation */
#define ENV_MESH_ON_FAILURE "MESH_ON_FAILURE"
#define ENV_MESH_CPUS "MESH_CPUS"
#define ENV_MESH_ROLE "MESH_ROLE"
#define ENV_MESH_ROLE_RANK "MESH_ROLE_RANK"
#define ENV_MESH_ROLE_SIZE "MESH_ROLE_SIZE"
#define ENV_MESH_HOSTS_PREFIX "MESH_HOSTS_" /* followed by a role */
#define ENV_MESH_COORD_PREFIX "MESH_COORD_" /* followed by a dimension of --mesh-shape */
#define ENV_MESH_AGENT "MESH_AGENT"         /* "@NAME", the agent's socket for requests */
#define ENV_NOTIFY_SOCKET "NOTIFY_SOCKET"   /* "@NAME/SLOT", the rank's sd_notify socket */

/* "NAME=VALUE " for each variable that the plugin set although a user might set it too. An srun or
 * sbatch inside the rank removes those variables. */
#define ENV_MESH_ADDED "MESH_ADDED"
