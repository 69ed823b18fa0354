/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

/* For targets whose input is one JSON document. Changing bytes would mostly test jansson, so
 * document.c gives libFuzzer a mutator that changes values instead. */

#include <jansson.h>

#include "common/record/record.h"

#define DOCUMENT_CLUSTER "test"
#define DOCUMENT_JOB 4217

/* Makes the record of DOCUMENT_JOB, in a state folder of our own, hold just `files`. That is
 * {NAME: DOCUMENT}, where an array stands for the lines of NAME.jsonl. */
void document_store_record(json_t *files);
