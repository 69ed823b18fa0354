/* SPDX-License-Identifier: MIT */
#pragma once

#include <jansson.h>

#include "common/pool/offers.h"

#define OFFERS_FILE_MAX (64 << 20)

/* {"version": 1, "offers": [{"node": "n1", "resources": {"cpu": 10, "mem": 16000}}]}, without the
 * closed nodes. A node has "gpus" and "cpu_scraps" too where its totals do not tell all. */
json_t *offers_to_json(const struct offers *offers);

/* Replace `offers` by such a document, or by its bare list. A refusal changes nothing. */
int offers_from_json(struct offers *offers, const json_t *document, struct error *error);
int offers_parse_json(struct offers *offers, const char *text, struct error *error);

/* A new number of units: an integer if it is whole. */
json_t *amount_to_json(int64_t amount);
