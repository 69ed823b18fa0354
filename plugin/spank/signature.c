/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/spank/signature.h"

#include <stdio.h>
#include <stdlib.h>

#include "common/text/text.h"
#include "config.h"
#include "plugin/proto/variables.h"
#include "plugin/spank/environment.h"

void signature_give(spank_t spank, int argc, char **argv)
{
    bool remote = spank_context() == S_CTX_REMOTE;
    struct text signature = {0};

    if (remote ? !environment_has(spank, ENV_SIGNATURE) : !getenv(ENV_SIGNATURE))
        return;
    text_add(&signature, SIGNATURE_START PACKAGE_VERSION);
    for (int i = 0; i < argc; i++)
        text_add(&signature, " %s", argv[i]);
    if (remote)
        spank_setenv(spank, ENV_SIGNATURE, text_string(&signature), 1);
    else
        puts(text_string(&signature));
    text_clear(&signature);
}
