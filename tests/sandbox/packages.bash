# SPDX-License-Identifier: GPL-2.0-or-later
# Installs what the sandbox needs: from Debian where Debian has it, else from conda-forge.

declare -gA PACKAGES=(
    [build]="autoconf automake gcc make pkgconf dpkg-dev libc6-dev libarchive-dev libdw-dev
        libevent-dev libjansson-dev libmd-dev libmunge-dev libsodium-dev libxxhash-dev uthash-dev
        zlib1g-dev scdoc"
    [cluster]="iproute2 mount procps tini"
    [slurm]="libslurm-dev munge slurm-client slurmctld slurmd"
    [test]="bats bsdutils bubblewrap bzip2 g++ glpk-utils jq libarchive-tools libcmocka-dev lz4
        nftables python3 python3-numpy python3-pip python3-pytest strace systemd time tmux unzip
        xxhash xz-utils zip zstd"
    [mpi]="mpich libmpich-dev"
    [pmix]="libpmix-dev"
    [openmpi]="libopenmpi-dev libpmix-dev openmpi-bin"
    [mpi4py]="libpmix-dev python3-mpi4py"
    [lammps]="lammps libpmix-dev"
    [torch]="python3-torch"
    [lint]="clang-format clang-tidy flake8 mypy shellcheck libmpich-dev libroaring-dev"
    [fuzz]="clang libclang-rt-dev"
    [packaging]="build-essential debhelper fakeroot git lintian rpm"
    [accounting]="mariadb-client-core mariadb-server-core slurmdbd"
    [chroot]="mmdebstrap"
    [bench]="hyperfine libroaring-dev"
)

# The packages that Debian lacks, or has only in an old release.
FRAMEWORKS=(python=3.12 pytorch-cpu lightning accelerate 'jaxlib=*=cpu*' jax submitit py-spy
    webdataset)

as_root() {
    if ((EUID == 0)); then
        "$@"
    else
        sudo "$@"
    fi
}

slurm_is_debians() {
    [[ -z $(other_slurm_prefix) ]] && dpkg-query -S "$(realpath /usr/sbin/slurmd)" &>/dev/null
}

# A Slurm that was installed by other means is used as it is.
missing_packages() {
    local group name present
    present=$(dpkg-query -W -f '${db:Status-Status} ${Package}\n' | sed -n 's/^installed //p')
    for group; do
        [[ " ${SANDBOX_WITHOUT:-} " != *" $group "* ]] || continue
        if [[ $group == slurm ]] && have slurmd && ! slurm_is_debians; then
            continue
        fi
        for name in ${PACKAGES[$group]}; do
            [[ $'\n'$present$'\n' == *$'\n'$name$'\n'* ]] || echo "$name"
        done
    done | sort -u
}

# Runs as root. Debian starts a daemon when it installs it, and at each boot: this does neither.
apt_install_quietly() (
    policy=/usr/sbin/policy-rc.d
    apt-get update || true
    if apt-get --simulate --no-install-recommends install "$@" |
        grep -E '^(Inst [^ ]*(slurm|munge)[^ ]* \[|Remv )'; then
        echo "That would change what this machine has. Install these yourself: $*"
        exit 1
    fi
    if [[ ! -e $policy ]]; then
        trap 'rm "$policy"' EXIT
        printf '#!/bin/sh\nexit 101\n' >"$policy" && chmod 755 "$policy"
    fi
    DEBIAN_FRONTEND=noninteractive apt-get -y -o DPkg::Lock::Timeout=300 \
        --no-install-recommends install "$@" || exit
    for name; do
        [[ $name =~ ^(munge|slurmctld|slurmd|slurmdbd)$ ]] || continue
        update-rc.d "$name" disable || true
        rm -f /etc/systemd/system/*.wants/"$name.service"
    done
)

# install_packages GROUP...
install_packages() {
    local missing
    have dpkg-query || return 0
    mapfile -t missing < <(missing_packages "$@")
    ((${#missing[@]})) || return 0
    ((EUID == 0)) || have sudo || die "as root, run: apt-get install ${missing[*]}"
    notice "installing Debian's ${missing[*]}"
    logged "$BUILD_DIR/logs/apt.log" as_root bash -c \
        "$(declare -f apt_install_quietly); apt_install_quietly \"\$@\"" - "${missing[@]}" </dev/null
}

# install_tool NAME PACKAGE...: into build/tools/NAME. Fails quietly without micromamba.
install_tool() (
    directory=$BUILD_DIR/tools/$1
    shift
    [[ ! -f $directory/installed ]] || exit 0
    mkdir -p "$BUILD_DIR/tools" && exec 9<"$BUILD_DIR/tools" && flock 9 || exit
    [[ ! -f $directory/installed ]] || exit 0
    have micromamba || exit
    notice "installing conda-forge's $* in $directory"
    logged "$BUILD_DIR/logs/micromamba.log" micromamba create --yes --prefix "$directory" \
        --override-channels --channel conda-forge "$@" && touch "$directory/installed"
)

install_frameworks() {
    [[ " ${SANDBOX_WITHOUT:-} " != *" frameworks "* ]] && install_tool frameworks "${FRAMEWORKS[@]}"
}

# "ADDRESS SUITE COMPONENT" of each of this machine's repositories that has the package.
repositories_of() {
    apt-cache madison "$1" | awk -F ' [|] +' '$3 ~ /Packages$/ {
        split($3, word, " ")
        sub("/", " ", word[2])
        print word[1], word[2]
    }' | sort -u
}

# Uses a list of sources of its own, so it needs no root and changes nothing on the machine.
download_slurm_source() (
    directory=$1 version=$2
    apt=(apt-get -o Dir::Etc::SourceList="$directory/sources.list" -o Dir::Etc::SourceParts=-
        -o Dir::State::Lists="$directory/lists" -o Dir::Cache="$directory/lists")
    rm -rf "$directory" && mkdir -p "$directory/lists/partial" && cd "$directory" || exit
    repositories_of slurmctld | sed 's/^/deb-src /' >sources.list
    "${apt[@]}" update &&
        { "${apt[@]}" source "slurm-wlm=$version" || "${apt[@]}" source slurm-wlm; } &&
        mv slurm-wlm-*/ source && rm -rf lists slurm-wlm_* && cd source &&
        CC=gcc CFLAGS=-O0 ./configure --disable-debug --enable-multiple-slurmd \
            --disable-dependency-tracking &&
        echo "$version" >../version
)

# The scheduler plugins are built against the configured source of the installed Slurm.
fetch_slurm_source() {
    local directory=$BUILD_DIR/slurm version
    [[ -z ${SANDBOX_SLURM_SOURCE+set} && -z ${SANDBOX_PREFIX:-} ]] || return 0
    if ! slurm_is_debians || ! version=$(dpkg-query -W -f '${source:Version}' slurmctld); then
        notice "Slurm is not Debian's: set SANDBOX_SLURM_SOURCE to build the scheduler plugins"
    elif [[ $(cat "$directory/version" 2>/dev/null) != "$version" ]]; then
        notice "fetching and configuring the source of Slurm $version"
        [[ $(repositories_of slurmctld) ]] || logged "$BUILD_DIR/logs/apt.log" as_root apt-get update
        logged "$BUILD_DIR/logs/slurm-source.log" download_slurm_source "$directory" "$version" ||
            notice "going on without the scheduler plugins, whose tests will be skipped"
    fi
}
