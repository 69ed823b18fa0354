/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/sampler/symbol.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/text/sanitize.h"
#include "plugin/sampler/memory.h"

#define CACHE_SIZE 2048
#define NAME_SIZE 96

typedef char *demangler(const char *name, char *buffer, size_t *size, int *status);

/* From the C++ run-time if this machine has it, so that we need not link it. */
static demangler *find_demangler(void)
{
    static demangler *found;
    static bool tried;

    if (!tried) {
        void *library = dlopen("libstdc++.so.6", RTLD_LAZY);

        found = library ? (demangler *)dlsym(library, "__cxa_demangle") : NULL;
        tried = true;
    }
    return found;
}

static void name_for_people(const char *symbol, char name[NAME_SIZE])
{
    demangler *demangle = strncmp(symbol, "_Z", 2) == 0 ? find_demangler() : NULL;
    char *plain = demangle ? demangle(symbol, NULL, NULL, &(int){0}) : NULL;

    frame_name(name, NAME_SIZE, symbol, plain);
    free(plain);
}

static const char *file_name(const char *path)
{
    const char *slash = strrchr(path, '/');

    return slash ? slash + 1 : path;
}

static void describe(Dwfl_Module *module, const char *path, uint64_t start, uint64_t address,
                     struct symbol *symbol)
{
    GElf_Off offset = 0;
    const char *found =
        dwfl_module_addrinfo(module, address, &offset, &(GElf_Sym){0}, NULL, NULL, NULL);
    const char *mangled = found ? found : "";
    const char *file = SANITIZED(path[0] == '[' ? "[vdso]" : file_name(path), 48);
    char name[NAME_SIZE];
    int number = 0;

    symbol->kind = frame_kind(file, mangled);
    symbol->interprets = strstr(mangled, "PyEval_") != NULL;
    name_for_people(found ? found : "?", name);

    Dwfl_Line *line = symbol->kind == FRAME_OWN ? dwfl_module_getsrc(module, address) : NULL;
    const char *source = line ? dwfl_lineinfo(line, NULL, &number, NULL, NULL, NULL) : NULL;

    snprintf(symbol->function, sizeof(symbol->function), "%s (%s)", name, file);
    if (source)
        snprintf(symbol->line, sizeof(symbol->line), "%s (%s:%d)", name,
                 SANITIZED(file_name(source), 48), number);
    else
        snprintf(symbol->line, sizeof(symbol->line), "%s+%#" PRIx64 " (%s)", name,
                 found ? offset : address - start, file);
}

const struct symbol *symbol_find(Dwfl *dwfl, uint64_t address)
{
    static const struct symbol unknown = {.function = "?", .line = "?"};
    static struct {
        uint64_t key;
        struct symbol symbol;
    } cache[CACHE_SIZE];
    Dwfl_Module *module = dwfl_addrmodule(dwfl, address);
    Dwarf_Addr start;
    Dwarf_Addr end;

    if (!module)
        return &unknown;

    const char *path = dwfl_module_info(module, NULL, &start, &end, NULL, NULL, NULL, NULL);

    if (address < start || address >= end)
        return &unknown;

    uint64_t key = memory_fold(address - start, path, strlen(path));
    size_t slot = key % CACHE_SIZE;

    if (cache[slot].key != key) {
        cache[slot].key = key;
        describe(module, path, start, address, &cache[slot].symbol);
    }
    return &cache[slot].symbol;
}
