/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/controller/mesh.h"

/* Prints the mesh's verdict on srun's stderr, once. A better one is printed only if it differs. */

/* Prints now; but if the attempt is ending, only at srun's end or after a short delay. */
void verdict_printer_request(struct mesh *mesh);

/* Prints a verdict that was being held back. */
void verdict_printer_flush(struct mesh *mesh);

/* The verdict that the user is taken to have seen, or NULL. */
const struct verdict *verdict_printer_last(const struct mesh *mesh);
void verdict_printer_set_last(struct mesh *mesh, const struct verdict *verdict);
