/* SPDX-License-Identifier: MIT */
#include "contrib/libsmesh/failure.h"

#include "contrib/libsmesh/smesh.h"

struct error *failure(void)
{
    static _Thread_local struct error last;

    return &last;
}

const char *smesh_error(void)
{
    return failure()->text;
}
