/* SPDX-License-Identifier: MIT */
#pragma once

#include <jansson.h>

#include "common/pool/offers.h"

#define OFFERS_FILE_MAX (64 << 20)

/* Offers as JSON, for `smesh offers --json`, the controller's reply and `smesh plan --offers`. */

/* {"version": 1, "offers": [{"node": "n1", "resources": {"cpu": 10, "mem": 16000}}]}, without the
 * closed nodes. A node also has "gpus" and "cpu_scraps" if devices or CPUs are partly used. */
json_t *offers_to_json(const struct offers *offers);

/* Replace `offers` by such a document, or by its bare list. On error nothing is changed. */
int offers_from_json(struct offers *offers, const json_t *document, struct error *error);
int offers_parse_json(struct offers *offers, const char *text, struct error *error);
