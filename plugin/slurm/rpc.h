/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "common/wire/sigpipe.h"
#include "plugin/slurm/conf.h"

/* Goes round every call of libslurm that talks to a daemon, and gives its result and errno. Such a
 * call needs the configuration, and asks munged for a credential. */
#define RPC(call)                                                                                  \
    __extension__({                                                                                \
        struct sigpipe rpc_before;                                                                 \
                                                                                                   \
        conf_load();                                                                               \
        sigpipe_block(&rpc_before);                                                                \
                                                                                                   \
        __typeof__(call) rpc_result = (call);                                                      \
                                                                                                   \
        sigpipe_restore(&rpc_before);                                                              \
        rpc_result;                                                                                \
    })
