/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/sampler/unwinder.h"

#include <dlfcn.h>
#include <elfutils/libdwfl.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "common/os/path.h"
#include "common/text/prefix.h"
#include "common/text/sanitize.h"
#include "plugin/sampler/memory.h"

#define SYMBOL_CACHE_SIZE 2048
#define NAME_SIZE 96

struct unwinder {
    pid_t pid;
    Dwfl *dwfl;
    const struct capture *capture; /* the one being unwound */
};

/* The process may be in a container, where paths mean other files. */
static int find_elf(Dwfl_Module *module, void **userdata, const char *name, Dwarf_Addr base,
                    char **file_name, Elf **elf)
{
    const struct unwinder *unwinder = *userdata;
    struct stat file;

    if (unwinder && name[0] == '/') {
        struct path path = path_format("/proc/%d/root%s", unwinder->pid, name);

        if (stat(path.text, &file) == 0)
            return S_ISREG(file.st_mode) ? open(path.text, O_RDONLY | O_CLOEXEC) : -1;
    }
    return dwfl_linux_proc_find_elf(module, userdata, name, base, file_name, elf);
}

/* libdw's own search would ask debuginfod servers, from every node of the job. */
static int find_no_debuginfo(Dwfl_Module *module, void **userdata, const char *name,
                             Dwarf_Addr base, const char *file_name, const char *link,
                             GElf_Word checksum, char **found)
{
    return -1;
}

static int set_module_userdata(Dwfl_Module *module, void **userdata, const char *name,
                               Dwarf_Addr base, void *unwinder)
{
    *userdata = unwinder;
    return DWARF_CB_OK;
}

/* libdw is shown one thread only: the capture that is being unwound. */
static pid_t next_thread(Dwfl *dwfl, void *arg, void **thread)
{
    struct unwinder *unwinder = arg;

    if (*thread)
        return 0;
    *thread = unwinder;
    return unwinder->pid;
}

static bool read_word(Dwfl *dwfl, Dwarf_Addr address, Dwarf_Word *word, void *arg)
{
    const struct unwinder *unwinder = arg;
    const struct capture *capture = unwinder->capture;
    uint64_t offset = address - capture->registers[REGISTER_SP];

    if (offset >= capture->stack_size || capture->stack_size - offset < sizeof(*word))
        return memory_read(unwinder->pid, address, word, sizeof(*word)) == sizeof(*word);
    memcpy(word, capture->stack + offset, sizeof(*word));
    return true;
}

static bool set_registers(Dwfl_Thread *thread, void *arg)
{
    const struct capture *capture = ((struct unwinder *)arg)->capture;

    dwfl_thread_state_register_pc(thread, capture->pc);
    if (capture->only_sp)
        return dwfl_thread_state_registers(thread, REGISTER_SP, 1,
                                           &capture->registers[REGISTER_SP]);
    return dwfl_thread_state_registers(thread, 0, REGISTER_COUNT, capture->registers);
}

struct unwinder *unwinder_create(pid_t pid)
{
    static const Dwfl_Callbacks files = {.find_elf = find_elf, .find_debuginfo = find_no_debuginfo};
    static const Dwfl_Thread_Callbacks threads = {
        .next_thread = next_thread,
        .memory_read = read_word,
        .set_initial_registers = set_registers,
    };
    struct unwinder *unwinder = calloc(1, sizeof(*unwinder));

    if (!unwinder)
        return NULL;
    unwinder->pid = pid;
    unwinder->dwfl = dwfl_begin(&files);
    if (REGISTERS_PRESERVED && unwinder->dwfl && dwfl_linux_proc_report(unwinder->dwfl, pid) == 0 &&
        dwfl_report_end(unwinder->dwfl, NULL, NULL) == 0 &&
        dwfl_getmodules(unwinder->dwfl, set_module_userdata, unwinder, 0) == 0 &&
        dwfl_attach_state(unwinder->dwfl, NULL, pid, &threads, unwinder))
        return unwinder;
    unwinder_destroy(unwinder);
    return NULL;
}

void unwinder_destroy(struct unwinder *unwinder)
{
    if (unwinder)
        dwfl_end(unwinder->dwfl);
    free(unwinder);
}

static int add_frame(Dwfl_Frame *frame, void *arg)
{
    struct unwind_result *unwound = arg;
    Dwarf_Word preserved[REGISTER_COUNT] = {0};
    Dwarf_Word sp = 0;
    Dwarf_Addr pc;
    bool innermost;

    if (!dwfl_frame_pc(frame, &pc, &innermost))
        return DWARF_CB_ABORT;
    dwfl_frame_reg(frame, REGISTER_SP, &sp);
    for (unsigned i = 0; i < REGISTER_COUNT; i++) {
        if (REGISTERS_PRESERVED >> i & 1)
            dwfl_frame_reg(frame, i, &preserved[i]);
    }
    unwound->frames[unwound->count].address = innermost ? pc : pc - 1;
    unwound->frames[unwound->count].sp = sp;
    unwound->frames[unwound->count].registers = memory_hash(0, preserved, sizeof(preserved));
    return ++unwound->count < UNWIND_FRAMES_MAX ? DWARF_CB_OK : DWARF_CB_ABORT;
}

/* libdw stops in the same way at the outermost frame and at a frame that needs an unknown register.
 * But the C library starts every thread, so it must be in one of the two outermost frames. */
static bool reaches_start(struct unwinder *unwinder, const struct unwind_result *unwound)
{
    size_t count = unwound->count;

    if (count < 3)
        return false;
    if (unwinder_symbol(unwinder, unwound->frames[count - 1].address)->kind == FRAME_SYSTEM)
        return true;
    return strstr(unwinder_symbol(unwinder, unwound->frames[count - 2].address)->function,
                  "libc_start_main") != NULL;
}

void unwinder_run(struct unwinder *unwinder, const struct capture *capture,
                  struct unwind_result *unwound)
{
    unwinder->capture = capture;
    unwound->count = 0;
    dwfl_getthread_frames(unwinder->dwfl, unwinder->pid, add_frame, unwound);
    unwound->complete = unwound->count == UNWIND_FRAMES_MAX || reaches_start(unwinder, unwound);
}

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

static void display_name(const char *symbol, char name[NAME_SIZE])
{
    demangler *demangle = starts_with(symbol, "_Z") ? find_demangler() : NULL;
    char *plain = demangle ? demangle(symbol, NULL, NULL, &(int){0}) : NULL;

    frame_name(name, NAME_SIZE, symbol, plain);
    free(plain);
}

static void describe(Dwfl_Module *module, const char *path, uint64_t start, uint64_t address,
                     struct symbol *symbol)
{
    GElf_Off offset = 0;
    const char *found =
        dwfl_module_addrinfo(module, address, &offset, &(GElf_Sym){0}, NULL, NULL, NULL);
    const char *mangled = found ? found : "";
    const char *file = SANITIZED(path[0] == '[' ? "[vdso]" : basename(path), 48);
    char name[NAME_SIZE];
    int number = 0;

    symbol->kind = frame_kind(file, mangled);
    symbol->in_python = strstr(mangled, "PyEval_") != NULL;
    display_name(found ? found : "?", name);

    Dwfl_Line *line = symbol->kind == FRAME_OWN ? dwfl_module_getsrc(module, address) : NULL;
    const char *source = line ? dwfl_lineinfo(line, NULL, &number, NULL, NULL, NULL) : NULL;

    snprintf(symbol->function, sizeof(symbol->function), "%s (%s)", name, file);
    if (source)
        snprintf(symbol->line, sizeof(symbol->line), "%s (%s:%d)", name,
                 SANITIZED(basename(source), 48), number);
    else
        snprintf(symbol->line, sizeof(symbol->line), "%s+%#" PRIx64 " (%s)", name,
                 found ? offset : address - start, file);
}

const struct symbol *unwinder_symbol(struct unwinder *unwinder, uint64_t address)
{
    static const struct symbol unknown = {.function = "?", .line = "?"};
    static struct {
        uint64_t key;
        struct symbol symbol;
    } cache[SYMBOL_CACHE_SIZE];
    Dwfl_Module *module = dwfl_addrmodule(unwinder->dwfl, address);
    Dwarf_Addr start;
    Dwarf_Addr end;

    if (!module)
        return &unknown;

    const char *path = dwfl_module_info(module, NULL, &start, &end, NULL, NULL, NULL, NULL);

    if (address < start || address >= end)
        return &unknown;

    uint64_t key = memory_hash(address - start, path, strlen(path));
    size_t slot = key % SYMBOL_CACHE_SIZE;

    if (cache[slot].key != key) {
        cache[slot].key = key;
        describe(module, path, start, address, &cache[slot].symbol);
    }
    return &cache[slot].symbol;
}

uint64_t unwinder_module(struct unwinder *unwinder, uint64_t address)
{
    Dwfl_Module *module = dwfl_addrmodule(unwinder->dwfl, address);
    Dwarf_Addr start = 0;

    if (module)
        dwfl_module_info(module, NULL, &start, NULL, NULL, NULL, NULL, NULL);
    return start;
}

uint64_t unwinder_hash_globals(struct unwinder *unwinder, uint64_t address, uint64_t hash)
{
    Dwfl_Module *module = dwfl_addrmodule(unwinder->dwfl, address);
    GElf_Addr bias = 0;
    Elf *elf = module ? dwfl_module_getelf(module, &bias) : NULL;
    GElf_Phdr segment;

    for (int i = 0; elf && gelf_getphdr(elf, i, &segment); i++) {
        if (segment.p_type == PT_LOAD && segment.p_flags & PF_W)
            hash = memory_hash_range(hash, unwinder->pid, bias + segment.p_vaddr, segment.p_memsz);
    }
    return hash;
}
