/* SPDX-License-Identifier: MIT */
#pragma once

#include "common/wire/channel.h"

/* Makes and checks munge credentials. Both calls ask munged, and fail with errno EACCES. */

/* A new string that carries `payload`, and that only the job's user can decode. */
char *credential_make(const struct auth_context *auth, const void *payload, size_t size,
                      struct error *error);

/* Decodes the payload. Fails unless the job's user or root made the credential. */
int credential_check(const struct auth_context *auth, const char *credential, void *payload,
                     size_t size, struct error *error);
