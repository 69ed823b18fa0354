/* SPDX-License-Identifier: GPL-2.0-or-later */
/* smesh-helper does for spank_mesh.so what needs more than libc: see plugin/proto/helper.h. */
#include <stdio.h>
#include <string.h>

#include "plugin/helper/modes.h"

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "";
    int status = EXIT_USAGE;

    if (strcmp(mode, "mesh") == 0)
        status = mesh_main(argc - 2, argv + 2);
    else if (strcmp(mode, "job") == 0)
        status = job_main(argc - 2, argv + 2);
    else if (strcmp(mode, "query") == 0)
        status = query_main(argc - 2, argv + 2);
    if (status == EXIT_USAGE)
        fputs("smesh-helper is started by spank_mesh.so, and not by hand\n", stderr);
    return status;
}
