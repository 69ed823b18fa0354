# Slurm loads a SPANK plugin only into the release that it was built for, such as 24.11.
%global slurm_version %(sed -n 's/^#define SLURM_VERSION_NUMBER *//p' %{_includedir}/slurm/slurm_version.h)
%global slurm_release %(printf %%d.%%02d $((%{slurm_version} >> 16)) $((%{slurm_version} >> 8 & 255)))
%global slurm_micro %(echo $((%{slurm_version} & 255)))

Name:           slurm-mesh
Version:        0.1.0
Release:        1.slurm%{slurm_release}%{?dist}
Summary:        Rank statuses, failure verdicts and restarts for Slurm job steps
License:        GPL-2.0-or-later AND MIT
Source0:        %{name}-%{version}.tar.gz

BuildRequires:  gcc glibc-static make pkgconfig scdoc slurm-devel munge-devel uthash-devel xxhash-devel
BuildRequires:  pkgconfig(jansson) pkgconfig(libevent_core) pkgconfig(libsodium)
BuildRequires:  pkgconfig(libdw) pkgconfig(libarchive) pkgconfig(libmd) pkgconfig(zlib)
Requires:       (slurm >= %{slurm_release} with slurm < %{slurm_release}.999)

%description
A SPANK plugin that gives srun the option --mesh. Each rank of such a step has a
status; when the step fails or hangs, srun names the rank that caused it, and
can stop or restart the others. The command smesh shows and controls meshes.

%package devel
Summary:        Header of libsmesh, the library for applications
Requires:       %{name}%{?_isa} = %{version}-%{release}

%description devel
With libsmesh a rank reports its progress, meets the other ranks at barriers,
and saves checkpoints.

%if %{defined slurm_source}
%package scheduler
Summary:        Select and preempt plugins of slurm-mesh
Requires:       slurm = %{slurm_release}.%{slurm_micro}

%description scheduler
With these plugins slurmctld places bundles of resources, avoids suspect nodes,
and reclaims jobs whose lease has expired.
%endif

%prep
%autosetup

%build
%configure %{?slurm_source:--with-slurm-source=%{slurm_source}}
%make_build

%install
%make_install
install -D -m 644 contrib/packaging/mesh.conf \
    %{buildroot}%{_sysconfdir}/slurm/plugstack.conf.d/mesh.conf

%files
%license COPYING LICENSES/MIT.txt
%doc README.md docs/*.md docs/internals
%config(noreplace) %{_sysconfdir}/slurm/plugstack.conf.d/mesh.conf
%{_bindir}/smesh
%{_libdir}/libsmesh.so.*
%{_libdir}/slurm/spank_mesh.so
%{_libexecdir}/slurm-mesh/
%{_datadir}/slurm-mesh/
%{_datadir}/bash-completion/completions/smesh
%{_mandir}/man[178]/*

%files devel
%{_includedir}/smesh.h
%{_libdir}/libsmesh.so
%{_libdir}/pkgconfig/smesh.pc

%if %{defined slurm_source}
%files scheduler
%{_libdir}/slurm-mesh/
%endif
