/* SPDX-License-Identifier: MIT */
#pragma once

#include <stdint.h>

#include "common/text/error.h"

/* The parsers that the table of settings names. Each checks a text, gives its number if it has one,
 * and refuses with an error message that starts with the text. */
typedef int value_parser(const char *text, int64_t *number, struct error *error);

value_parser value_name;
value_parser value_shape;
value_parser value_env;
value_parser value_on_failure;
value_parser value_on_hang;
value_parser value_count;
value_parser value_time;        /* 0s or more */
value_parser value_time_or_off; /* 100ms or more; off is 0 */
value_parser value_lost;
value_parser value_bundles;
value_parser value_strategy;
value_parser value_lease;
value_parser value_resources;
value_parser value_hosts;
