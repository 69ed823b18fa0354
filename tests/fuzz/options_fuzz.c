/* SPDX-License-Identifier: GPL-2.0-or-later */
/* All that slurmstepd, as root, parses of a user's text, and the plugin's words in plugstack.conf.
 */
#include <stdlib.h>
#include <string.h>

#include "common/options/shape.h"
#include "common/text/units.h"
#include "plugin/proto/ticket.c" /* NOLINT(bugprone-suspicious-include): it is in no library */

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = strndup((const char *)data, size);
    struct settings settings = {0};
    struct text encoded = {0};
    struct ticket ticket;
    struct shape shape;
    struct site site;
    struct error error;

    for (enum setting setting = 0; setting < SETTING_COUNT; setting++)
        settings_set(&settings, setting, text, ORIGIN_FLAG, &error);
    settings_encode(&settings, &encoded);
    if (settings_decode(&settings, text_string(&encoded), &error) < 0)
        abort();
    settings_decode(&settings, text, &error);
    site_init(&site);
    site_set_line(&site, text);
    shape_fit(&shape, text, 24, &error);
    size_parse(text, &(uint64_t){0}, &error);
    ticket_decode(&ticket, text);
    site_clear(&site);
    settings_clear(&settings);
    text_clear(&encoded);
    free(text);
    return 0;
}
