/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include <jansson.h>

#include "common/text/error.h"

/* The JSON messages between our programs. The .def files beside this one declare each of them:
 *
 *     MESSAGE(close, "close")        becomes struct msg_close, sent with "type": "close"
 *         REQUIRED(TEXT, token)      a message without it is refused
 *         OPTIONAL(FLAG, force)      absent or null reads as NULL, 0 or false, and is not sent
 *         NULLABLE(OBJECT, mesh)     the same, but it is sent as null
 *     END
 *
 * FIELD(presence, kind, member, key) is the long form, for a key that differs from the member.
 * BODY(name) declares a reply, or an object inside a message, which has no type of its own.
 *
 * After an upgrade, programs of two releases meet in one job. So a type or a key is never renamed,
 * a field that is added later is OPTIONAL, and keys that are not known are ignored. */

/* The C type for each kind of field. */
#define MESSAGE_TEXT const char *
#define MESSAGE_NUMBER int64_t
#define MESSAGE_FLAG bool
#define MESSAGE_SECONDS int64_t /* microseconds here, and seconds in JSON */
#define MESSAGE_OBJECT json_t *
#define MESSAGE_ARRAY json_t *
#define MESSAGE_MAYBE_NUMBER struct maybe_number  /* for an OPTIONAL number that may be 0 */
#define MESSAGE_MAYBE_FLAG struct maybe_number    /* for a flag whose default is not false */
#define MESSAGE_MAYBE_SECONDS struct maybe_number /* for a duration that may be 0 or negative */

struct maybe_number {
    bool given;
    int64_t value;
};

struct message_codec;

struct message_type {
    const char *name; /* the value of "type"; NULL for a BODY */
    size_t size;
    void (*visit)(struct message_codec *codec, void *message);
};

#define REQUIRED(kind, member) FIELD(REQUIRED, kind, member, #member)
#define OPTIONAL(kind, member) FIELD(OPTIONAL, kind, member, #member)
#define NULLABLE(kind, member) FIELD(NULLABLE, kind, member, #member)
#define BODY(name) MESSAGE(name, NULL)

/* clang-format off */
#define MESSAGE(name, tag) \
    extern const struct message_type msg_##name; \
    struct msg_##name { const struct message_type *type;
#define FIELD(presence, kind, member, key) MESSAGE_##kind member;
#define END };
#include "plugin/proto/messages.def"

/* Any message, as a handler gets it. */
union message {
    const struct message_type *type;
#define MESSAGE(name, tag) struct msg_##name name;
#define FIELD(presence, kind, member, key)
#define END
#include "plugin/proto/messages.def"
};
/* clang-format on */

/* New JSON, from designated initializers: MESSAGE_PACK(close, .token = token). It takes the
 * references of OBJECT and ARRAY fields. NULL if memory ran out or a REQUIRED field is NULL. */
#define MESSAGE_PACK(name, ...) message_pack(&(struct msg_##name){.type = &msg_##name, __VA_ARGS__})
json_t *message_pack(void *message);

/* Fills in a struct msg_NAME, whose strings and JSON are borrowed from `json`. Returns 0; or -1,
 * with the struct zeroed, if a field is missing or mistyped or `json` is of another type. */
#define MESSAGE_UNPACK(name, json, message, error)                                                 \
    message_unpack(&msg_##name, json, (struct msg_##name *){message}, error)
int message_unpack(const struct message_type *type, const json_t *json, void *message,
                   struct error *error);

/* Whether "type" in `json`, which may be NULL, is that of a MESSAGE. */
bool message_is(const json_t *json, const struct message_type *type);
