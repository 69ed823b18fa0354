spank_mesh(8) "slurm-mesh" "slurm-mesh manual"

# NAME

spank_mesh - the SPANK plugin of slurm-mesh

# SYNOPSIS

In plugstack.conf:

*optional* _LIBDIR_/slurm/spank_mesh.so [_KEY_=_VALUE_...]

# DESCRIPTION

The plugin gives srun, sbatch and salloc the options of *slurm-mesh*(7). Install it
at the same path on login and compute nodes. There is no daemon to run, and no
change to slurm.conf.

It works only with the Slurm release that it was built for. Keep the line
*optional*, so that Slurm skips the old plugin after an upgrade. With
*required*, every srun would fail.

*smesh doctor* checks an installation, and says how to fix the problems that
it finds.

# ARGUMENTS

*state_dir*=_DIR_
	Keep each user's records in a subdirectory of _DIR_, which all users must be
	able to write (mode 1777). By default, records go to
	$XDG_STATE_HOME/slurm-mesh or ~/.local/state/slurm-mesh. A job's own
	SMESH_STATE_DIR overrides both.

*keep*=_TIME_|off
	Remove records after this long. The default is 30d.

*ports*=_LOW_-_HIGH_
	The TCP ports of the jobs' controllers, one for each job that has a mesh. They
	must be open between all login and compute nodes. The default is 61000-61999.

*comment*=_TIME_|off
	The time between writes of a job's Comment, after an initial burst. Each write
	is a call to slurmctld. The default is 30s.

*default*=on|off
	With on, every non-interactive step is a mesh unless it has
	*--no-mesh*. Such a mesh only records statuses. The default is off.

_OPTION_=_VALUE_
	The site's default for *--mesh-*_OPTION_, as in hang=20m. *slurm-mesh*(7)
	gives the site key of each option that can have one.

# FILES

/etc/slurm/plugstack.conf.d/mesh.conf
	The line that the packages install.

# SEE ALSO

*slurm-mesh*(7), *smesh*(1), *spank*(8)
