# SPDX-License-Identifier: GPL-2.0-or-later
# Runs the sandbox on another release of Debian, and so on another Slurm, in build/debian-RELEASE.

debian_suite() {
    case $1 in
    12) echo bookworm ;;
    13) echo trixie ;;
    testing | sid) echo "$1" ;;
    *) die "--debian takes 12, 13, testing or sid, not $1" ;;
    esac
}

# The chroot uses the host's mirror and proxy.
chroot_create() {
    local root=$1 suite=$2 mirror
    mirror=$(repositories_of base-files | awk '$2 !~ /-/ { print $1; exit }')
    [[ $mirror ]] || die "this machine names no Debian mirror: run apt-get update"
    apt-config dump | sed -En '/^Acquire::(https?::Proxy|Check-)/p' >"$root.apt"
    as_root rm -rf --one-file-system "$root" &&
        as_root mmdebstrap --variant=apt --include=mount --aptopt="$root.apt" \
            --dpkgopt=force-unsafe-io --skip=cleanup/apt/lists "$suite" "$root" "$mirror" &&
        rm "$root.apt" && as_root mkdir "$root/src"
}

# Runs as root, in namespaces of its own, so that no mount or process outlives it. With chroot in
# place of pivot_root, entering a node's namespaces would lead out of the tree.
chroot_enter() {
    local root=$1 locks=$2
    shift 2
    mkdir -p "$root$locks" "$root/host" &&
        cp --remove-destination /etc/hosts /etc/resolv.conf "$root/etc" &&
        mount --bind "$root" "$root" && mount -t proc proc "$root/proc" &&
        mount --rbind /dev "$root/dev" && mount --rbind /sys "$root/sys" &&
        mount --bind "$locks" "$root$locks" &&
        cd "$root" && pivot_root . host && hash -r && umount --lazy /host && cd /src &&
        env -i HOME=/root LANG=C.UTF-8 PATH=/usr/sbin:/usr/bin "$@"
}

# chroot_run RELEASE ARGUMENT...: mesh-sandbox with these arguments, on a copy of the checkout.
chroot_run() {
    local root=$BUILD_DIR/debian-$1 suite name settings=(SANDBOX_IN_CHROOT=yes)
    suite=$(debian_suite "$1") && install_packages chroot && mkdir -p "$BUILD_DIR" || return
    shift
    if [[ ! -d $root/src ]]; then
        notice "installing Debian $suite in $root"
        logged "$BUILD_DIR/logs/mmdebstrap.log" chroot_create "$root" "$suite" || return
    fi
    as_root rm -rf "$root"/src/{common,contrib,docs,plugin,tests}
    source_files | tar -C "$SOURCE_DIR" -c -T - | as_root tar -C "$root/src" -x --no-same-owner
    for name in CFLAGS TERM SANDBOX_{CLUSTER,JOBS,LANES,LONG,SCHEDULER,WITHOUT,FUZZ_SECONDS}; do
        [[ -z ${!name:-} ]] || settings+=("$name=${!name}")
    done
    make_port_locks
    as_root unshare --mount --pid --kill-child bash -c \
        "$(declare -f chroot_enter); chroot_enter \"\$@\"; exit" - "$root" "$PORT_LOCKS" \
        "${settings[@]}" contrib/mesh-sandbox "$@"
}
