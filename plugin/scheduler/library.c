/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/scheduler/library.h"

#include <dlfcn.h>
#include <string.h>
#include <unistd.h>

#include "plugin/scheduler/leases.h"
#include "plugin/scheduler/rest.h"
#include "plugin/scheduler/sweeper.h"
#include "plugin/scheduler/wrapping.h"

static struct wrapping *wrapping_of(const char *type)
{
    return xstrncmp(type, "select/", strlen("select/")) == 0 ? &select_wrapping : &preempt_wrapping;
}

static void *load_from(const char *folder, const char *type)
{
    char *ours = xstrdup_printf("%s/libmesh_scheduler.so", folder);
    char *path = xstrdup_printf("%s/%s.so", folder, type);
    plugin_handle_t plugin = NULL;

    path[strlen(folder) + 1 + strcspn(type, "/")] = '_';
    if (access(ours, F_OK) < 0 && access(path, F_OK) == 0)
        plugin = release_load_plugin(path);
    xfree(ours);
    xfree(path);
    return plugin;
}

/* The plugin that Slurm would have loaded without us. */
static void *load_stock(const char *type)
{
    char *folders = xstrdup(slurm_conf.plugindir);
    void *plugin = NULL;

    for (char *rest = folders; rest && !plugin;)
        plugin = load_from(strsep(&rest, ":"), type);
    xfree(folders);
    return plugin;
}

static int attach(const char *type)
{
    struct wrapping *wrapping = wrapping_of(type);
    bool wraps = xstrcmp(type, "preempt/mesh") != 0;

    wrapping->stock = wraps ? load_stock(type) : NULL;
    if (wraps && !wrapping->stock) {
        error("mesh: PluginDir has no %s of Slurm's own: add Slurm's folder after ours", type);
        return -1;
    }
    for (const struct wrapped *function = wrapping->functions; function->name; function++)
        *function->stock = wraps ? dlsym(wrapping->stock, function->name) : NULL;
    wrapping->attached = true;
    info("mesh: %s is in use", type);
    return 0;
}

static void detach(const char *type)
{
    struct wrapping *wrapping = wrapping_of(type);

    if (wrapping == &select_wrapping) {
        sweeper_stop();
        leases_forget();
        rest_forget();
    }
    plugin_unload(wrapping->stock);
    wrapping->stock = NULL;
    wrapping->attached = false;
}

static void *find(const char *type, const char *name)
{
    const struct wrapping *wrapping = wrapping_of(type);

    for (const struct wrapped *function = wrapping->functions; function->name; function++) {
        if (xstrcmp(function->name, name) == 0)
            return function->ours;
    }
    return wrapping->stock ? dlsym(wrapping->stock, name) : NULL;
}

const struct library mesh_scheduler = {attach, detach, find};
