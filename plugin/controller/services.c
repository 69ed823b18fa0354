/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The controller's services, in the order in which they start and are told of things. */
#include "plugin/controller/controller.h"

extern const struct service server_service;
extern const struct service journal_service;
extern const struct service comment_service;
extern const struct service registry_service;
extern const struct service reports_service;
extern const struct service judge_service;
extern const struct service overdue_service;
extern const struct service stop_service;
extern const struct service contact_service;
extern const struct service finish_service;
extern const struct service queries_service;
extern const struct service update_service;
extern const struct service hangs_service;
extern const struct service collectives_service;
extern const struct service leasing_service;
extern const struct service expiry_service;
extern const struct service accuser_service;
extern const struct service lifetime_service;

const struct service *const services[] = {
    &server_service,
    &journal_service,
    &comment_service,
    &registry_service,
    &reports_service,
    &judge_service,
    &overdue_service,
    &stop_service,
    &contact_service,
    &finish_service,
    &queries_service,
    &update_service,
    &hangs_service,
    &collectives_service,
    &leasing_service,
    &expiry_service,
    &accuser_service,
    &lifetime_service,
    NULL,
};
