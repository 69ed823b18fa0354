/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

/* The environment variables by which our programs pass things on. Those that start with SLURM do so
 * to survive --export=NONE. Ranks see none of them. */

#define ENV_SETTINGS "SLURM_MESH_SETTINGS" /* settings_encode; its presence makes a step a mesh */
#define ENV_SITE "SLURM_MESH_SITE"         /* the plugin's words in plugstack.conf */
#define ENV_TICKET "SLURM_MESH_TICKET"     /* ticket_encode */
#define ENV_LAUNCH "SLURM_MESH_LAUNCH"     /* from the launcher: "TOKEN ATTEMPT ANCHOR-PID" */
#define ENV_PASSIVE "SLURM_MESH_PASSIVE"   /* set for a mesh that is one only through default=on */
#define ENV_BINDING "SLURM_MESH_BINDING"   /* from the launcher: each rank's bundle */

/* The job's own options, as settings_encode writes them. All that runs in the job inherits it. */
#define ENV_JOB_SETTINGS "SLURM_MESH_JOB_SETTINGS"

/* The launcher has seen this command line: do not hand it over again. */
#define ENV_HANDED_BACK "SLURM_MESH_HANDED_BACK"

/* A socket. This srun only holds a job: it sends its environment, as strings that end in NUL and
 * then an empty one, and exits when the socket closes. */
#define ENV_HOLDER "SLURM_MESH_HOLDER"

/* The job was submitted with --no-kill, which Slurm does not tell. */
#define ENV_NO_KILL "SLURM_MESH_NO_KILL"

/* An eventfd, to which srun adds once slurmctld has granted its step. */
#define ENV_GRANTED "SLURM_MESH_GRANTED"

/* What the ranks are to see in place of what srun gives them: "NAME=VALUE NAME...". A name alone is
 * unset. */
#define ENV_RANK_VARIABLES "SLURM_MESH_RANK_VARIABLES"

/* From the launcher, with the totals that it asks for: what totals_hint gave. */
#define ENV_BUNDLES_HINT "SLURM_MESH_BUNDLES_HINT"

/* The pid of the command that has warned, which stays quiet when the launcher runs it again. */
#define ENV_WARNED "SLURM_MESH_WARNED"

/* Set for the second srun: the roles that components have chosen, by group: " 0=learner 1=actor ".
 */
#define ENV_JOINED "SLURM_MESH_JOINED"

/* The components of a heterogeneous step, in the order of their ranks, each as
 * "JOB GROUP RANKS NODES HOSTS;", where RANKS and NODES are counts. */
#define ENV_PARTS "SLURM_MESH_PARTS"

/* Each role's name, ranks and hosts: "learner 0 n1;actor 1-8 n[1-2];". */
#define ENV_ROLES "SLURM_MESH_ROLES"

/* How `smesh doctor` learns which plugin Slurm has really loaded. It asks by setting this variable
 * to "?". The answer is SIGNATURE_START, the version, and the plugin's words in plugstack.conf. */
#define ENV_SIGNATURE "SLURM_MESH_SIGNATURE"
#define SIGNATURE_START "spank_mesh "

/* The seats in ENV_BINDING come in pages of this many ranks. */
#define BINDING_PAGE_RANKS 512
