# SPDX-License-Identifier: GPL-2.0-or-later
# A private MariaDB and slurmdbd for a cluster. The lower-case variables are cluster_start's options.
# shellcheck disable=SC2154

slurmdbd_port() {
    echo $((CLUSTER_PORT + nodes + 1))
}

accounting_conf() {
    cat <<END
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost=$(host_address login)
AccountingStoragePort=$(slurmdbd_port)
AccountingStoragePass=$MUNGE_SOCKET
END
}

# MariaDB asks for no password, so it listens only on a socket in a private directory.
mariadb_start() {
    local data=$1 small=(--innodb-log-file-size=4M --innodb-flush-log-at-trx-commit=0)
    mkdir -m 700 "$data" &&
        mariadb-install-db --no-defaults --datadir="$data" --skip-test-db "${small[@]}" >/dev/null ||
        return
    daemon_start mariadb mariadbd --no-defaults --datadir="$data" --user="$(id -un)" \
        --socket="$data/socket" --skip-networking --skip-grant-tables "${small[@]}"
    # With Debian 13's MariaDB, slurmdbd dies if it has to make the database itself.
    wait_for mariadb --no-defaults --socket="$data/socket" --execute='create database slurm_acct_db'
}

# This user and daemon get the account "project". Slurm 26.05 can give none to the user nobody.
accounting_start() {
    local data=$CLUSTER_DIR/spool/mariadb enter
    install -m 600 /dev/stdin "$CLUSTER_DIR/etc/slurmdbd.conf" <<END
AuthInfo=socket=$MUNGE_SOCKET
DbdHost=localhost
DbdPort=$(slurmdbd_port)
SlurmUser=$(id -un)
PidFile=$CLUSTER_DIR/run/slurmdbd.pid
StorageType=accounting_storage/mysql
StorageHost=localhost
END
    mariadb_start "$data" || return
    host_entry login
    daemon_start slurmdbd "${enter[@]}" env MYSQL_UNIX_PORT="$data/socket" "$(command -v slurmdbd)" -D
    wait_for "on_host login ss -Hltn 'sport = :$(slurmdbd_port)' | grep -q ." &&
        wait_for sacctmgr -i add cluster "$CLUSTER_NAME" &&
        sacctmgr -i -Q add account project >/dev/null &&
        sacctmgr -i -Q add user "$(id -un),daemon" Account=project >/dev/null
}
