/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Prints the table of options in the form of --help, for the manual page. */
#include <stdio.h>

#include "common/options/settings.h"

int main(void)
{
    for (enum setting setting = 0; setting < SETTING_COUNT; setting++) {
        const struct setting_info *info = setting_info(setting);

        printf(setting == SETTING_NAME ? "  --%s[=%s]  " : "  --%s=%s  ", info->flag,
               info->argument);
        printf("%s.", info->help);
        if (info->fallback)
            printf(" The default is %s.", info->fallback);
        if (info->live)
            printf(" It can be changed while the mesh runs.");
        if (info->of_job)
            printf(" It belongs to the job, and does not make a step a mesh.");
        printf(" Variable: %s.\n", info->variable);
    }
    return 0;
}
