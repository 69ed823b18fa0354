/* SPDX-License-Identifier: MIT */
#pragma once

#include "common/wire/channel.h"

/* munge credentials. Both calls ask munged, and fail with errno EACCES. */

/* A new string that carries `payload`, and that only the job's user can decode. */
char *credential_make(const struct auth_context *auth, const void *payload, size_t size,
                      struct error *error);

/* Gives the payload of a credential that the job's user or root made. */
int credential_check(const struct auth_context *auth, const char *credential, void *payload,
                     size_t size, struct error *error);
