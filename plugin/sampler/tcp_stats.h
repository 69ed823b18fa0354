/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <stdint.h>
#include <sys/types.h>

/* How many bytes a process's open TCP sockets have sent and received, which /proc/PID/io leaves
 * out; 0 if that cannot be told. The kernel is asked at most ten times a second. */
uint64_t tcp_stats_bytes(pid_t pid);
