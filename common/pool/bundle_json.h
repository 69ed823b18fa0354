/* SPDX-License-Identifier: MIT */
#pragma once

#include "common/pool/bundle_list.h"

#define BUNDLE_FILE_MAX (16 << 20)

/* Reads bundles from JSON and from files. */

/* Replaces the bundles by those of Ray's JSON, and the strategy too if the text names one. On error
 * nothing is changed, and the message gives the line or the bundle. */
int bundle_list_parse_json(struct bundle_list *request, const char *text, struct error *error);

/* Replaces `request` by what a user gave: `bundles` is a SPEC, JSON or @FILE. `strategy` overrides
 * that of the JSON; pass NULL unless the user chose one. */
int bundle_list_load(struct bundle_list *request, const char *bundles, const char *strategy,
                     struct error *error);
