/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The agent's services, in the order in which they start and are told of things. */
#include "plugin/agent/agent.h"

extern const struct service parent_service;
extern const struct service stopper_service;
extern const struct service notifier_service;
extern const struct service watcher_service;
extern const struct service requests_service;
extern const struct service respawner_service;
extern const struct service uplink_service;
extern const struct service roster_service;

const struct service *const services[] = {
    &parent_service,  &stopper_service,  &notifier_service,
    &watcher_service, &requests_service, &respawner_service,
    &uplink_service,  &roster_service,   NULL,
};
