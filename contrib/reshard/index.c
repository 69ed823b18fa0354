/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "contrib/reshard/index.h"

#include <string.h>

#include "contrib/reshard/member_name.h"

bool extent_join(struct extent *extent, const struct extent *next)
{
    if (next->input != extent->input || next->place != extent->place ||
        next->span.offset != extent->span.offset + extent->span.length)
        return false;
    extent->span.length += next->span.length;
    return true;
}

struct path index_place(const struct work_dir *work, uint32_t input, enum place place)
{
    return work_dir_path(work, "%s.%u", place == PLACE_LINKS ? "links" : "unpacked", input);
}

struct path index_prefix(const struct work_dir *work, int rank)
{
    return work_dir_path(work, "index.%d", rank);
}

int index_add(struct sorter *sorter, struct archive_entry *entry, uint64_t position,
              uint64_t streak, const struct extent *extent, const struct sort_key *key,
              struct fault *fault)
{
    const char *name = archive_entry_pathname(entry);
    const char *target = archive_entry_symlink(entry);
    const char *record = member_record_start(name);
    const char *extension = member_record_end(record);
    unsigned char item[SORTER_ITEM_MAX];
    unsigned char *end = mempcpy(item, record, (size_t)(extension - record));

    *end++ = '\0';
    end = sort_key_put_number(end, extent->input);
    end = sort_key_put_number(end, position);
    end = sort_key_put_number(end, streak);
    end = mempcpy(end, extent, sizeof(*extent));
    *end++ = member_is_in_sample(name);
    *end++ = target && *target != '/';
    end = mempcpy(end, name, (size_t)(record - name));
    *end++ = '\0';
    end = mempcpy(end, extension, strlen(extension) + 1);
    end = mempcpy(end, key->bytes, key->size);
    return sorter_add(sorter, item, (size_t)(end - item), fault);
}

struct index_entry index_decode(const unsigned char *item, size_t size)
{
    struct index_entry member = {.record = (const char *)item};
    const unsigned char *numbers = item + strlen(member.record) + 1;
    const unsigned char *extent = numbers + 3 * sizeof(uint64_t);

    member.position = sort_key_get_number(numbers + sizeof(uint64_t));
    member.streak = sort_key_get_number(numbers + 2 * sizeof(uint64_t));
    memcpy(&member.extent, extent, sizeof(member.extent));
    member.is_in_sample = extent[sizeof(member.extent)];
    member.is_relative_link = extent[sizeof(member.extent) + 1];
    member.prefix = (const char *)extent + sizeof(member.extent) + 2;
    member.extension = strchr(member.prefix, '\0') + 1;
    member.key = (const unsigned char *)strchr(member.extension, '\0') + 1;
    member.key_size = (size_t)(item + size - member.key);
    return member;
}
