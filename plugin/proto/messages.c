/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/proto/messages.h"

#include <string.h>
#include <sys/param.h>

#include "common/wire/field.h"

enum presence {
    FIELD_REQUIRED,
    FIELD_OPTIONAL,
    FIELD_NULLABLE,
};

/* Packs or unpacks one message, a field at a time. */
struct message_codec {
    json_t *out;         /* when packing */
    const json_t *in;    /* when unpacking; NULL when packing */
    const char *bad_key; /* the first field that failed */
};

/* Takes `value`, which is NULL for a field that is not set. */
static void put(struct message_codec *codec, const char *key, enum presence presence, json_t *value)
{
    if (!value && presence == FIELD_OPTIONAL)
        return;
    if (!value && presence == FIELD_NULLABLE)
        value = json_null();
    if (json_object_set_new_nocheck(codec->out, key, value) < 0)
        codec->bad_key = key;
}

/* The field's value if it has one of two JSON types, and else NULL. */
static json_t *get(struct message_codec *codec, const char *key, enum presence presence,
                   json_type type, json_type other)
{
    json_t *value = json_object_get(codec->in, key);

    if (value && (json_typeof(value) == type || json_typeof(value) == other))
        return value;
    if (!codec->bad_key && (presence == FIELD_REQUIRED || (value && !json_is_null(value))))
        codec->bad_key = key;
    return NULL;
}

static void visit_TEXT(struct message_codec *codec, const char *key, enum presence presence,
                       const char **text)
{
    if (codec->in)
        *text = json_string_value(get(codec, key, presence, JSON_STRING, JSON_STRING));
    else
        put(codec, key, presence, json_string(*text));
}

static void visit_NUMBER(struct message_codec *codec, const char *key, enum presence presence,
                         int64_t *number)
{
    if (codec->in)
        *number = json_integer_value(get(codec, key, presence, JSON_INTEGER, JSON_INTEGER));
    else
        put(codec, key, presence,
            *number || presence == FIELD_REQUIRED ? json_integer(*number) : NULL);
}

static void visit_MAYBE_NUMBER(struct message_codec *codec, const char *key, enum presence presence,
                               struct maybe_number *number)
{
    if (codec->in)
        number->given = json_is_integer(json_object_get(codec->in, key));
    visit_NUMBER(codec, key, number->given ? FIELD_REQUIRED : presence, &number->value);
}

static void visit_FLAG(struct message_codec *codec, const char *key, enum presence presence,
                       bool *flag)
{
    if (codec->in)
        *flag = get(codec, key, presence, JSON_TRUE, JSON_FALSE) == json_true();
    else
        put(codec, key, presence, *flag || presence == FIELD_REQUIRED ? json_boolean(*flag) : NULL);
}

static void visit_MAYBE_FLAG(struct message_codec *codec, const char *key, enum presence presence,
                             struct maybe_number *flag)
{
    bool value = flag->value;

    if (codec->in)
        flag->given = json_is_boolean(json_object_get(codec->in, key));
    visit_FLAG(codec, key, flag->given ? FIELD_REQUIRED : presence, &value);
    flag->value = value;
}

static void visit_MAYBE_SECONDS(struct message_codec *codec, const char *key,
                                enum presence presence, struct maybe_number *time)
{
    if (!codec->in) {
        put(codec, key, presence, time->given ? field_from_seconds(time->value) : NULL);
        return;
    }

    const json_t *value = get(codec, key, presence, JSON_REAL, JSON_INTEGER);
    double ms = MAX(-1e15, MIN(json_number_value(value) * 1000, 1e15));

    *time = (struct maybe_number){value != NULL, (int64_t)(ms + (ms < 0 ? -0.5 : 0.5)) * 1000};
}

static void visit_SECONDS(struct message_codec *codec, const char *key, enum presence presence,
                          int64_t *time)
{
    if (codec->in)
        *time = field_to_microseconds(get(codec, key, presence, JSON_REAL, JSON_INTEGER));
    else
        put(codec, key, presence,
            *time || presence == FIELD_REQUIRED ? field_from_seconds(*time) : NULL);
}

static void visit_OBJECT(struct message_codec *codec, const char *key, enum presence presence,
                         json_t **object)
{
    if (codec->in)
        *object = get(codec, key, presence, JSON_OBJECT, JSON_OBJECT);
    else
        put(codec, key, presence, *object);
}

static void visit_ARRAY(struct message_codec *codec, const char *key, enum presence presence,
                        json_t **array)
{
    if (codec->in)
        *array = get(codec, key, presence, JSON_ARRAY, JSON_ARRAY);
    else
        put(codec, key, presence, *array);
}

/* clang-format off */
#define MESSAGE(name, tag) \
    static void visit_##name(struct message_codec *codec, void *arg); \
    const struct message_type msg_##name = {tag, sizeof(struct msg_##name), visit_##name}; \
    static void visit_##name(struct message_codec *codec, void *arg) { \
        __attribute__((unused)) struct msg_##name *message = arg;
#define FIELD(presence, kind, member, key) \
        visit_##kind(codec, key, FIELD_##presence, &message->member);
#define END }
#include "plugin/proto/messages.def"
/* clang-format on */

json_t *message_pack(void *message)
{
    const struct message_type *type = *(const struct message_type **)message;
    struct message_codec codec = {.out = json_object()};

    if (type->name)
        put(&codec, "type", FIELD_REQUIRED, json_string(type->name));
    type->visit(&codec, message);
    if (!codec.bad_key)
        return codec.out;
    json_decref(codec.out);
    return NULL;
}

bool message_is(const json_t *json, const struct message_type *type)
{
    return field_is(json, "type", type->name);
}

int message_unpack(const struct message_type *type, const json_t *json, void *message,
                   struct error *error)
{
    struct message_codec codec = {.in = json};

    if (!json_is_object(json) || (type->name && !message_is(json, type)))
        codec.bad_key = "type";
    else
        type->visit(&codec, message);
    if (!codec.bad_key) {
        *(const struct message_type **)message = type;
        return 0;
    }
    memset(message, 0, type->size);
    return error_set(error,
                     "the field \"%s\" of a%s%s message is missing or has the wrong type: check "
                     "the installation with `smesh doctor`",
                     codec.bad_key, type->name ? " " : "", type->name ? type->name : "");
}
