/* SPDX-License-Identifier: MIT */
/* What the environment says about this rank. The variables are read once. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>
#include <sys/un.h>

/* A local socket's address. `length` is 0 if there is none. */
struct address {
    struct sockaddr_un name;
    socklen_t length;
};

struct rank_env {
    int rank;
    int size;
    int attempt;
    char role[256];
    char run[128];        /* the same for all ranks and attempts of a mesh; "" outside one */
    const char *launcher; /* the variable that gave the size */
    bool respawns;
    int64_t watchdog; /* 0 without one */
    struct address agent;
    struct address notify;
};

const struct rank_env *rank_env(void);

/* Fails with errno ENOTSUP if there are several ranks and collectives cannot work among them. */
int rank_env_check_collectives(void);
