/* SPDX-License-Identifier: MIT */
#include "common/hang/frame.h"

#include <string.h>

#include "common/text/prefix.h"
#include "common/text/sanitize.h"

/* Both names are prefixes, and the first row that matches decides. Rows with a symbol catch
 * libraries that are linked statically. */
static const struct {
    const char *module;
    const char *symbol;
    enum frame_kind kind;
} known[] = {
    {"", "MPI_Wtime", FRAME_QUERY},
    {"", "PMPI_Wtime", FRAME_QUERY},
    {"", "pmpi_wtime", FRAME_QUERY},
    {"libmpi", "mpi_wtime", FRAME_QUERY},

    {"libmpi.", "", FRAME_WAIT},
    {"libmpi_", "", FRAME_WAIT},
    {"libmpich", "", FRAME_WAIT},
    {"libmpicxx.", "", FRAME_WAIT},
    {"libmpifort", "", FRAME_WAIT},
    {"libopen-pal.", "", FRAME_WAIT},
    {"liboshmem.", "", FRAME_WAIT},
    {"libpmi", "", FRAME_WAIT},
    {"libucp.", "", FRAME_WAIT},
    {"libucs.", "", FRAME_WAIT},
    {"libuct", "", FRAME_WAIT},
    {"libucc.", "", FRAME_WAIT},
    {"libfabric.", "", FRAME_WAIT},
    {"libgloo", "", FRAME_WAIT},
    {"libnccl", "", FRAME_WAIT},
    {"librccl", "", FRAME_WAIT},
    {"libccl.", "", FRAME_WAIT},
    {"libnvshmem", "", FRAME_WAIT},
    {"libcuda.", "", FRAME_WAIT},
    {"libcudart", "", FRAME_WAIT},
    {"libamdhip64.", "", FRAME_WAIT},
    {"libhsa-runtime64.", "", FRAME_WAIT},
    {"libsmesh.", "smesh_barrier", FRAME_WAIT},
    {"libsmesh.", "smesh_min", FRAME_WAIT},
    {"", "PMPI_", FRAME_WAIT},
    {"", "MPIR_", FRAME_WAIT},
    {"", "_ZN4c10d", FRAME_WAIT},
    {"", "_ZNK4c10d", FRAME_WAIT},
    {"", "_ZN4gloo", FRAME_WAIT},

    {"libgomp", "", FRAME_THREADS},
    {"libomp.", "", FRAME_THREADS},
    {"libiomp5.", "", FRAME_THREADS},

    {"libc.", "", FRAME_SYSTEM},
    {"libc-", "", FRAME_SYSTEM},
    {"libpthread", "", FRAME_SYSTEM},
    {"libstdc++.", "", FRAME_SYSTEM},
    {"ld-", "", FRAME_SYSTEM},
    {"[vdso", "", FRAME_SYSTEM},
};

enum frame_kind frame_kind(const char *module, const char *symbol)
{
    for (size_t i = 0; i < sizeof(known) / sizeof(*known); i++) {
        if (starts_with(module, known[i].module) && starts_with(symbol, known[i].symbol))
            return known[i].kind;
    }
    return FRAME_OWN;
}

/* Removes arguments and template arguments. */
static void shorten(char *name)
{
    char *out = name;
    int depth = 0;

    for (const char *in = name; *in; in++) {
        if (*in == '(' || *in == '<')
            depth++;
        else if ((*in == ')' || *in == '>') && depth > 0)
            depth--;
        else if (depth == 0)
            *out++ = *in;
    }
    *out = '\0';
}

void frame_name(char *name, size_t size, const char *symbol, char *demangled)
{
    if (demangled)
        shorten(demangled);
    if (starts_with(symbol, "PMPI_"))
        symbol++;
    if (starts_with(symbol, "__") && !strstr(symbol, "_MOD_"))
        symbol += 2; /* the C library's aliases, but not Fortran's modules */
    sanitize_string(name, size, demangled ? demangled : symbol);
    name[strcspn(name, "@")] = '\0';
}
