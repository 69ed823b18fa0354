/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <stddef.h>

#include "tests/sim/loop.h"

/* The simulated kernel: processes, signals, descriptors and local sockets. The controller and the
 * agents reach it through libc and common/os, and the scripted processes through this header.
 * Descriptors that it does not know, which are those of the record's files, go to the real one. */

/* A socket, a signalfd or a pidfd. It is readable while it has a packet or is at its end. */
struct sim_socket {
    struct sim_packet *packets;
    bool at_end;
    struct sim_socket *peer;
    struct sim_timer *reader;     /* armed when the socket becomes readable */
    void (*on_packet)(void *arg); /* called at once, for a server whose client blocks */
    void (*on_close)(void *arg);
    void *arg;
    bool shared; /* several processes hold it, so closing one descriptor does nothing */
};

struct sim_process *sim_spawn(struct sim_host *host, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* NULL if there is no such process, or it is dead. */
struct sim_process *sim_find_process(pid_t pid);

/* Ends a process at once, and closes its descriptors. Accepts NULL and dead processes. */
void sim_exit(struct sim_process *process, int wait_status);

/* Sends a signal from the current process. Accepts NULL and dead processes. */
void sim_signal(struct sim_process *process, int signal);

struct sim_socket *sim_socket(void);

/* Returns one end of a new connection; the other is its `peer`. */
struct sim_socket *sim_socket_pair(void);

/* Gives the current process a descriptor for the socket. */
int sim_open(struct sim_socket *socket);
struct sim_socket *sim_socket_of(const struct sim_process *process, int fd);

/* Adds a packet to those that can be read from `socket`. */
void sim_deliver(struct sim_socket *socket, const void *bytes, size_t size);

/* Takes a packet, as recv does. */
ssize_t sim_receive(struct sim_socket *socket, void *bytes, size_t size);

bool sim_is_readable(const struct sim_socket *socket);
void sim_close(struct sim_socket *socket);

/* Listening sockets have names. sim_listen returns a descriptor, or -1 if the name is taken. */
int sim_listen(const char *name);
struct sim_socket *sim_find_listener(const char *name);

/* Queues a connection for accept4, which returns a descriptor for `socket`. */
void sim_enqueue(struct sim_socket *listener, struct sim_socket *socket);
