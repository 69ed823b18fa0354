#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
# The deb, the rpm, the tarball and a git clone. Each is built outside the checkout, and without
# optimisation, which would take three times as long.
# shellcheck disable=SC2016

load helpers

# shellcheck disable=SC2034
BATS_TEST_TIMEOUT=1200

need_packaging() {
    need dh dpkg-buildpackage fakeroot git lintian rpmbuild
}

# make_quietly FOLDER ARGUMENT...
make_quietly() {
    logged "$TEST_DIR/make.log" make_in "$@"
}

# install_from FOLDER: as the README says. The source is gone afterwards.
install_from() {
    (cd "$1" && logged "$TEST_DIR/configure.log" ./configure --prefix="$TEST_DIR/prefix" CFLAGS=-O0 \
        --with-slurm="$(other_slurm_prefix || echo /usr)")
    make_quietly "$1" install
    rm -rf "$1"
}

# main_job PREFIX [COMMAND...]: a rank fails, and both the Comment and the record name it. With
# SLURM_SOURCE, the cluster has the scheduler plugins.
main_job() {
    run -0 "${@:2}" env SANDBOX_PREFIX="$1" SANDBOX_SCHEDULER=off \
        "$SOURCE_DIR/contrib/mesh-sandbox" run --nodes 2 ${SLURM_SOURCE:+--scheduler} -- sh -c '
        srun --mesh=main -N2 -n4 sh -c "exit \$((MESH_RANK == 2 ? 7 : 0))"
        echo "srun: $?"
        scontrol show job $CLUSTER_FIRST_JOB
        scontrol show config | grep -E "^Mesh|mesh_bundles"
        smesh --version
        smesh status $CLUSTER_FIRST_JOB --json | jq -r ".meshes[0].verdict.culprit | \"record: \" + ."'
    contains "$output" "srun: 7"
    contains "$output" "mesh{main:"
    contains "$output" "record: 2"
    [[ -z ${SLURM_SOURCE:-} ]] || [[ $output =~ MeshBundles|mesh_bundles ]]
}

# Sets SLURM_SOURCE, if the sandbox has fetched it.
prepare_package() {
    need_long
    need_packaging
    ! other_slurm_prefix >/dev/null || skip "the packages are built for Debian's Slurm"
    need_root
    unshare --mount true || skip "cannot make a mount namespace here"
    SLURM_SOURCE=$(realpath -qe "$BUILD_DIR/slurm/source") || true
    configure_in "$PWD/tree"
}

# main_job_from INSTALLER: INSTALLER writes to overlays that only this test sees.
main_job_from() {
    cat >installed <<'END'
set -e
mount -t tmpfs layers layers
for top in etc usr var; do
    mkdir layers/$top layers/$top.work
    mount -t overlay -o lowerdir=/$top,upperdir=layers/$top,workdir=layers/$top.work $top /$top
done
eval "$1" >installer.log
test -e "$(awk '$1 == "optional" { print $2 }' /etc/slurm/plugstack.conf.d/mesh.conf)"
shift
exec "$@"
END
    mkdir layers
    main_job /usr unshare --mount sh installed "$1"
}

slurm_release() {
    slurmd -V | grep -Eo '[0-9]+\.[0-9]+' | head -n 1
}

@test "the deb is clean, is tied to this Slurm, and runs the main job" {
    prepare_package
    DEB_BUILD_OPTIONS="nocheck noopt noautodbgsym" make_quietly tree deb SLURM_SOURCE="$SLURM_SOURCE"
    run -0 lintian --allow-root --fail-on error,warning tree/packages/*.changes
    deb=$(echo tree/packages/slurm-mesh_*.deb)
    contains "$(dpkg-deb --field "$deb" Depends)" "slurm-wlm-basic-plugins (<< $(slurm_release).999)"
    main_job_from 'dpkg --no-triggers --install tree/packages/*.deb'
    contains "$output" "(slurm-mesh) $(dpkg-deb --field "$deb" Version)"
}

@test "the tarball installs outside the checkout and runs the main job" {
    configure_in "$PWD/tree"
    make_quietly tree dist
    tar -xf tree/slurm-mesh-*.tar.gz
    install_from slurm-mesh-*
    main_job "$PWD/prefix"
}

@test "a git clone installs outside the checkout and runs the main job" {
    need_long
    need_packaging
    [[ -e $SOURCE_DIR/.git ]] || skip "this is not a git checkout"
    git clone --quiet "$SOURCE_DIR" clone
    logged "$PWD/autoreconf.log" autoreconf -i clone
    install_from clone
    main_job "$PWD/prefix"
}

# On Debian rpm's database is empty, so its dependency checks are turned off.
@test "the rpm is tied to this Slurm, and runs the main job" {
    prepare_package
    make_quietly tree rpm SLURM_SOURCE="$SLURM_SOURCE" RPMFLAGS="--nodeps --define 'optflags -O0'"
    rpm=$(echo tree/packages/RPMS/*/slurm-mesh-[0-9]*.rpm)
    contains "$(rpm -qp --requires "$rpm")" "slurm < $(slurm_release).999"
    main_job_from 'rpm --dbpath "$PWD/layers/rpm" --nodeps --install tree/packages/RPMS/*/*.rpm 2>&1'
}
