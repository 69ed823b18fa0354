# SPDX-License-Identifier: GPL-2.0-or-later
# Gives each node a network and a host name of its own.
#
# The host "login" runs slurmctld and the clients, and holds the bridge that joins the nodes. Every
# host calls its interface eth0. Nothing connects these networks to the machine's.

network_available() {
    unshare --net --uts --mount ip link add probe type veth peer name peer 2>/dev/null &&
        unshare --net ip link add probe type bridge 2>/dev/null
}

host_address() {
    if [[ -z $CLUSTER_NETWORK ]]; then
        echo 127.0.0.1
    elif [[ $1 == login ]]; then
        echo 10.77.0.1
    else
        echo "10.77.1.${1#n}"
    fi
}

# Sets `enter` to the command prefix that runs a program on that host.
host_entry() {
    enter=(env)
    [[ -z $CLUSTER_NETWORK ]] || enter=("$CLUSTER_DIR/bin/enter" "$1")
}

on_host() {
    local enter
    host_entry "$1"
    "${enter[@]}" "${@:2}"
}

# host_create NAME COMMAND...: the command makes the namespaces, which a sleeping process holds.
host_create() {
    local name=$1 file=$CLUSTER_DIR/run/$1.host
    shift
    # shellcheck disable=SC2016
    daemon_start "host-$name" "$@" sh -ec \
        'hostname "$0"; ip link set lo up; echo $$ >"$1"; exec sleep infinity' "$name" "$file"
    wait_for test -s "$file"
}

# Wrappers run the Slurm commands on the login host, unless their caller is on a host already.
network_write_commands() {
    local name path
    cat >"$CLUSTER_DIR/bin/enter" <<END
#!/bin/sh
read -r holder <"$CLUSTER_DIR/run/\$1.host" && shift &&
    exec nsenter --target "\$holder" --net --uts --mount env --chdir="\$PWD" "\$@"
END
    for name in srun sbatch salloc sattach sacct sacctmgr scancel scontrol sinfo squeue smesh; do
        path=$(command -v "$name") || continue
        cat >"$CLUSTER_DIR/bin/$name" <<END
#!/bin/sh
[ "\$(readlink /proc/self/ns/net)" = "$(readlink /proc/self/ns/net)" ] || exec "$path" "\$@"
exec "$CLUSTER_DIR/bin/enter" login "$path" "\$@"
END
    done
    chmod 755 "$CLUSTER_DIR"/bin/*
}

network_add_node() {
    host_create "$1" "$CLUSTER_DIR/bin/enter" login unshare --net --uts &&
        on_host login ip -batch - <<END &&
link add $1 type veth peer name eth0 netns $(<"$CLUSTER_DIR/run/$1.host")
link set $1 master eth0 up
END
        on_host "$1" ip -batch - <<END
address add $(host_address "$1")/16 dev eth0
link set eth0 up
END
}

# network_start NODE...
network_start() {
    local name
    network_write_commands
    {
        echo "127.0.0.1 localhost"
        for name in login "$@"; do
            echo "$(host_address "$name") $name"
        done
    } >"$CLUSTER_DIR/etc/hosts"
    host_create login unshare --net --uts --mount &&
        on_host login mount --bind "$CLUSTER_DIR/etc/hosts" /etc/hosts &&
        on_host login ip -batch - <<END || return
link add eth0 address 02:00:00:00:00:01 type bridge
address add $(host_address login)/16 dev eth0
link set eth0 up
END
    for name; do
        network_add_node "$name" || return
    done
}

# The node's link stays up and its packets vanish, as when a switch fails.
node_partition() {
    on_host login ip link set "$1" nomaster
}

node_heal() {
    on_host login ip link set "$1" master eth0
}
