slurm-mesh(7) "slurm-mesh" "slurm-mesh manual"

# NAME

slurm-mesh - the --mesh options of srun, sbatch and salloc

# SYNOPSIS

*srun --mesh*[=_NAME_] [*--mesh-*_OPTION_=_VALUE_...] _PROGRAM_...

# DESCRIPTION

With *--mesh*, each rank of a job step has a status, which *smesh*(1) and the job's
Comment show. When the step fails or hangs, srun names the rank that caused it,
and can stop or restart the others. The program needs no change.

An option given to sbatch or salloc is the default for each srun inside the job.
The batch script itself is never a rank. The command line overrides an option's
variable, and the variable overrides the site's default in *spank_mesh*(8).

An option's variable does not make a step a mesh. *SMESH_MESH=1* does, and
*SMESH_NO_MESH=1* prevents it.

# OPTIONS

Each option implies *--mesh*, unless its description says otherwise.

@OPTIONS@

*--no-mesh*
	Do not track this step, regardless of the job's options and the site's defaults.

# VALUES

_TIME_
	500ms, 30s, 1.5h, 1h30m, 2d, or Slurm's M:S, H:M:S and D-H:M:S. A bare number
	is refused, because Slurm reads it as minutes and most people as seconds.

_SIZE_
	A number of MiB, or a number with K, M, G or T. All are powers of 1024.

_SET_
	A set of ranks, as in 0-3,7.

_SPEC_
	Groups of bundles joined by +, each written [COUNT:]KEY=VALUE:KEY=VALUE. The
	keys are role, cpu, mem, gpu and the resources of the job's pool:

	2:role=learner:cpu=4:gpu=1+8:role=actor:cpu=1:gpu=0.25

# STATUSES

*NotExist*
	The rank has not started.

*Initializing*, *Running*
	The rank is alive. With *--mesh-ready*, it is Initializing until it has sent
	READY=1.

*Stopping*, *Stopped*
	The rank is being ended on purpose, was ended on purpose, or exited with 0.

*Failed*
	The rank exited with another code, or died of a signal.

*Timeout*
	The rank missed a deadline, or its node is lost.

*Unknown*
	The rank's node is out of contact, or has no agent.

# ENVIRONMENT OF A RANK

*MESH_NAME*, *MESH_RANK*, *MESH_SIZE*, *MESH_ATTEMPT*
	The mesh's name, the rank's number, the number of ranks, and the attempt's
	number. Ranks and attempts count from 0. If the user has set *MESH_NAME* or
	*MESH_SIZE*, that value is kept.

*MESH_COORD\_*_DIM_
	The rank's coordinate in each dimension of *--mesh-shape*.

*MESH_ROLE*, *MESH_ROLE_RANK*, *MESH_ROLE_SIZE*, *MESH_HOSTS\_*_ROLE_
	The rank's role, its index within the role, the role's number of ranks, and
	each role's hosts. They are set when the bundles have roles.

*RANK*, *WORLD_SIZE*, *LOCAL_RANK*, *LOCAL_WORLD_SIZE*, *GROUP_RANK*, *MASTER_ADDR*, *MASTER_PORT*
	Set under *--mesh-env=torch*, unless the user has set them. PyTorch then needs
	no torchrun.

*NOTIFY_SOCKET*, *WATCHDOG_USEC*
	Set for systemd's notify protocol; see *sd_notify*(3).

# EXAMPLES

Stop all ranks when one fails, and exit with that rank's code:

	srun --mesh-on-failure=abort -n64 ./solver

Restart after a failure or a hang, with one spare node:

```
srun --mesh-env=torch --mesh-on-failure=restart --mesh-on-hang=restart \\
     --mesh-spares=1 -N4 --ntasks-per-node=8 python train.py
```

# SEE ALSO

*smesh*(1), *spank_mesh*(8), *srun*(1), *sbatch*(1), *salloc*(1)
