# One make for the whole tree. Each folder lists its own files in a Local.am.
ACLOCAL_AMFLAGS = -I m4

AM_CPPFLAGS = -D_GNU_SOURCE -I$(srcdir) $(JANSSON_CFLAGS) $(EVENT_CFLAGS) $(SODIUM_CFLAGS)
AM_CFLAGS = -std=c11 -fPIC -pthread -fno-semantic-interposition -fstack-protector-strong \
	-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes \
	-Wno-format-truncation -Wno-unused-parameter
if WERROR
AM_CFLAGS += -Werror
endif
AM_LDFLAGS = -Wl,--as-needed -Wl,-z,relro -Wl,-z,now
ARFLAGS = cr

# The shared objects are built as programs with -shared: Linux alone needs no libtool.
spankexecdir = $(libdir)/slurm

bin_PROGRAMS =
pkglibexec_PROGRAMS =
noinst_LIBRARIES =
check_PROGRAMS =
EXTRA_PROGRAMS =
BUILT_SOURCES = paths.h
CLEANFILES = paths.h $(EXTRA_PROGRAMS)
EXTRA_DIST = CHANGELOG.md CONTRIBUTING.md LICENSES README.md

# Lists that the folders add to.
common_sources =
agent_sources =
controller_sources =
command_sources =
unit_tests =
bench_programs =
install_exec_hooks =
uninstall_hooks =

# What a program of the mesh links. Static archives bring in only the parts that it calls.
mesh_libs = plugin/libclient.a plugin/libcluster.a plugin/libproto.a common/libcommon.a \
	$(JANSSON_LIBS) $(EVENT_LIBS) $(SODIUM_LIBS) -lmunge -lslurm -lm

include common/Local.am
include plugin/Local.am
include contrib/Local.am
include docs/Local.am
include tests/bench/Local.am
include tests/Local.am

# Made here and not by configure, which leaves ${prefix} unexpanded.
paths.h: Makefile
	$(AM_V_GEN)echo '#define MESH_LIBEXECDIR "$(pkglibexecdir)"' >$@.new
	@if cmp -s $@.new $@; then rm $@.new; else mv $@.new $@; fi

install-exec-hook: $(install_exec_hooks)
uninstall-hook: $(uninstall_hooks)
