/* SPDX-License-Identifier: MIT */
#include "contrib/libsmesh/last_error.h"

#include "contrib/libsmesh/smesh.h"

struct error *last_error(void)
{
    static _Thread_local struct error last;

    return &last;
}

const char *smesh_error(void)
{
    return last_error()->text;
}
