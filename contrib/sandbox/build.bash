# SPDX-License-Identifier: GPL-2.0-or-later
# Builds the checkout in build/tree and installs it in build/prefix.

open_to_all() {
    local folder=$1
    while [[ $folder ]]; do
        [[ $(stat -c %A "$folder") == *[xt] ]] || return
        folder=${folder%/*}
    done
}

# Jobs of other users run the installed programs. Where those cannot reach the checkout, or Slurm
# could not spell its path, build/prefix is a link to a folder outside.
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

configure_tree() {
    local tree=$BUILD_DIR/tree compiler=gcc options
    ! have ccache || compiler="ccache gcc"
    options=(--prefix="$(realpath "$BUILD_DIR/prefix")" --enable-werror "INSTALL=/usr/bin/install -C"
        "CC=${CC:-$compiler}" "CFLAGS=${CFLAGS:--O2 -g}")
    [[ -z ${SANDBOX_SLURM_SOURCE:-} ]] || options+=("--with-slurm-source=$SANDBOX_SLURM_SOURCE")

    [[ -x $SOURCE_DIR/configure ]] || autoreconf -i "$SOURCE_DIR" || return
    [[ -f $tree/Makefile && $(cat "$tree/options") == "${options[*]}" ]] && return
    rm -rf "$tree" && mkdir "$tree" && cd "$tree" &&
        "$(realpath --relative-to=. "$SOURCE_DIR")/configure" "${options[@]}" &&
        echo "${options[*]}" >options
}

build_and_install() (
    umask 022
    make_prefix && configure_tree && make -C "$BUILD_DIR/tree" -j"${SANDBOX_JOBS:-$(nproc)}" install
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
