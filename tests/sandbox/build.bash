# SPDX-License-Identifier: GPL-2.0-or-later
# Builds the checkout in build/tree and installs it in build/prefix.

open_to_all() {
    local directory=$1
    while [[ $directory ]]; do
        [[ $(stat -c %A "$directory") == *[xt] ]] || return
        directory=${directory%/*}
    done
}

# Jobs of other users run the installed programs. Where those cannot reach the checkout, or Slurm
# could not spell its path, build/prefix is a link to a directory outside.
make_prefix() {
    local prefix=$BUILD_DIR/prefix outside
    if [[ -d $prefix ]]; then
        return
    elif open_to_all "$BUILD_DIR" && [[ $prefix != *[!A-Za-z0-9/._-]* ]]; then
        rm -f "$prefix" && mkdir "$prefix"
    else
        outside=$(mktemp -d /var/tmp/mesh-prefix.XXXXXX) && chmod 755 "$outside" &&
            ln -sfn "$outside" "$prefix"
    fi
}

# configure_in DIRECTORY OPTION...: starts afresh when the options have changed.
configure_in() (
    tree=$1
    shift
    [[ -x $SOURCE_DIR/configure ]] || autoreconf -i "$SOURCE_DIR" || exit
    [[ -f $tree/options && $(<"$tree/options") == "$*" ]] && exit
    rm -rf "$tree" && mkdir -p "$tree" && cd "$tree" &&
        "$(realpath --relative-to=. "$SOURCE_DIR")/configure" "$@" && echo "$*" >options
)

configure_tree() {
    local compiler=gcc slurm='' prefix options
    ! have ccache || compiler="ccache gcc"
    options=(--prefix="$(realpath "$BUILD_DIR/prefix")" --enable-werror "INSTALL=/usr/bin/install -C"
        "CC=${CC:-$compiler}" "CFLAGS=${CFLAGS:--O2 -g}")
    if prefix=$(other_slurm_prefix); then
        options+=("--with-slurm=$prefix")
    elif [[ -f $BUILD_DIR/slurm/version ]]; then
        slurm=$BUILD_DIR/slurm/source
    fi
    slurm=${SANDBOX_SLURM_SOURCE-$slurm}
    [[ -z $slurm ]] || options+=("--with-slurm-source=$slurm")
    configure_in "$BUILD_DIR/tree" "${options[@]}"
}

built_with_slurm_source() {
    grep -q -e --with-slurm-source "$BUILD_DIR/tree/options"
}

# bats holds descriptors 3 and 4. Make's job server would then get 5 and 6, which autoconf takes.
make_in() {
    make --no-print-directory -j"${SANDBOX_JOBS:-$(nproc)}" -C "$@" 3>&- 4>&-
}

build_and_install() (
    umask 022
    # After a change to configure.ac, "install" alone would compile while config.h is being made.
    make_prefix && configure_tree && make_in "$BUILD_DIR/tree" config.h &&
        make_in "$BUILD_DIR/tree" install || exit
    [[ ! -d $BUILD_DIR/prefix/lib/slurm-mesh/scheduler ]] || ! built_with_slurm_source ||
        make_in "$BUILD_DIR/tree" sanitized-scheduler
)

# Sets SANDBOX_PREFIX to an installation of this checkout, unless it names one already.
build() {
    [[ -z ${SANDBOX_PREFIX:-} ]] || return 0
    (umask 022 && mkdir -p "$BUILD_DIR") || return
    {
        flock 9 && logged "$BUILD_DIR/logs/build.log" build_and_install 9<&-
    } 9<"$BUILD_DIR" || return
    SANDBOX_PREFIX=$(realpath "$BUILD_DIR/prefix")
    export SANDBOX_PREFIX
}
