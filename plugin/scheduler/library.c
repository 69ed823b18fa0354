/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/scheduler/library.h"

#include <dlfcn.h>
#include <string.h>
#include <unistd.h>

#include "plugin/scheduler/compat.h"

static struct wrapper *wrapper_of(const char *type)
{
    return xstrncmp(type, "select/", strlen("select/")) == 0 ? &select_wrapper : &preempt_wrapper;
}

static void *load_from(const char *directory, const char *type)
{
    char *ours = xstrdup_printf("%s/libmesh_scheduler.so", directory);
    char *path = xstrdup_printf("%s/%s.so", directory, type);
    plugin_handle_t plugin = NULL;

    path[strlen(directory) + 1 + strcspn(type, "/")] = '_';
    if (access(ours, F_OK) < 0 && access(path, F_OK) == 0)
        plugin = compat_load_plugin(path);
    xfree(ours);
    xfree(path);
    return plugin;
}

/* The plugin that Slurm would have loaded without us. */
static void *load_stock(const char *type)
{
    char *directories = xstrdup(slurm_conf.plugindir);
    void *plugin = NULL;

    for (char *next = directories; next && !plugin;)
        plugin = load_from(strsep(&next, ":"), type);
    xfree(directories);
    return plugin;
}

static int attach(const char *type)
{
    struct wrapper *wrapper = wrapper_of(type);
    bool wraps = xstrcmp(type, "preempt/mesh") != 0;

    wrapper->stock = wraps ? load_stock(type) : NULL;
    if (wraps && !wrapper->stock) {
        error("mesh: PluginDir has no %s of Slurm's own: add Slurm's folder after ours", type);
        return -1;
    }
    for (const struct wrapped_function *function = wrapper->functions; function->name; function++)
        *function->stock = wraps ? dlsym(wrapper->stock, function->name) : NULL;
    wrapper->attached = true;
    info("mesh: %s is in use", type);
    return 0;
}

static void detach(const char *type)
{
    struct wrapper *wrapper = wrapper_of(type);

    if (wrapper->clear)
        wrapper->clear();
    plugin_unload(wrapper->stock);
    wrapper->stock = NULL;
    wrapper->attached = false;
}

static void *find(const char *type, const char *name)
{
    const struct wrapper *wrapper = wrapper_of(type);

    for (const struct wrapped_function *function = wrapper->functions; function->name; function++) {
        if (xstrcmp(function->name, name) == 0)
            return function->ours;
    }
    return wrapper->stock ? dlsym(wrapper->stock, name) : NULL;
}

const struct library mesh_scheduler = {attach, detach, find};
