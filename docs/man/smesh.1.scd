smesh(1) "slurm-mesh" "slurm-mesh manual"

# NAME

smesh - inspect and control the meshes of Slurm jobs

# SYNOPSIS

*smesh* _COMMAND_ [_OPTION_...] [_JOB_]

# DESCRIPTION

A mesh is a job step whose ranks are tracked, started with *srun --mesh*. *smesh*
asks the job's controller about it, or reads the job's record once the job has
ended. A user sees only their own meshes.

_JOB_ is a job id as *squeue* prints it: 42, 42\_7 or 42+1. Inside a job it may be
left out. *slurm-mesh*(7) describes the statuses, and how times, sizes and sets of
ranks are written. Options cannot be abbreviated.

# COMMANDS

@COMMANDS@

# OUTPUT

With *--json*, a command prints one object on one line, and *events* prints one
for each event. Times are seconds since 1970, and sets of ranks are strings. Later releases
may add fields. json.md in the manual describes them all.

Errors and warnings go to standard error.

# EXIT STATUS

*0*
	Yes, or done. *status* also returns 0 for a mesh that has failed.

*1*
	No, or failed.

*2*
	Wrong usage, or bad input.

# ENVIRONMENT

*SLURM_JOB_ID*
	The job to use if _JOB_ is left out.

*SLURM_CONF*
	Selects the cluster, as for Slurm's own commands.

*SMESH_STATE_DIR*
	The directory of the records. Set it to the same value that the job had.

*NO_COLOR*
	Turns colour off. Colour is used only on a terminal.

# EXAMPLES

Find out which rank of job 42 failed first, and why:

	smesh status 42 --long

In a batch script, start a client once all the servers are ready:

```
srun --mesh=servers --mesh-ready=5m ./server &
smesh wait --name=servers --for=Running && ./client
```

# SEE ALSO

*slurm-mesh*(7), *spank_mesh*(8), *srun*(1), *squeue*(1)

The manual, which the packages install in /usr/share/doc/slurm-mesh.
