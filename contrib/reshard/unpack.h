/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "contrib/reshard/job.h"

/* Writes a compressed tar or a zip, open as `fd`, to `path` as plain tar. It checks whatever
 * checksums the format has, and moves the meter by the input's size. */
int unpack(struct job *job, const struct input *input, int fd, enum format format, const char *path,
           struct fault *fault);
