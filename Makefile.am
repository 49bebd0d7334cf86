ACLOCAL_AMFLAGS = -I config/m4

AM_CPPFLAGS = -I$(top_srcdir)/src -I$(top_srcdir)/src/ring/include $(UCX_CPPFLAGS)
AM_CFLAGS   = -std=gnu11 $(WARNING_FLAGS) $(SANITIZER_FLAGS)
AM_CXXFLAGS = -std=gnu++17 $(WARNING_FLAGS) $(SANITIZER_FLAGS)
AM_LDFLAGS  = $(UCX_LDFLAGS)

CLEANFILES =
EXTRA_DIST = LICENSE README.md autogen.sh environment.yml pyproject.toml \
             .clang-format .clang-tidy bindings contrib docs

pkgconfigdir   = $(libdir)/pkgconfig
pkgconfig_DATA = ucx-replay.pc

dist_man_MANS = docs/man/ucx_replay_bench.1 docs/man/ucx_replay_info.1 docs/man/ucx_replay_run.1

if HAVE_MPI
dist_man_MANS += docs/man/ucx_replay_bench_mpi.1 docs/man/ucx_replay_bench_pair.1
endif

AM_DISTCHECK_CONFIGURE_FLAGS = --with-ucx=$(UCX_PREFIX) CC="$(CC)" CXX="$(CXX)" \
    CFLAGS="$(CFLAGS)" CXXFLAGS="$(CXXFLAGS)"

# Whole folders are distributed, and Python leaves its own files in them.
dist-hook:
	find $(distdir)/bindings $(distdir)/contrib -type d \
	    \( -name __pycache__ -o -name build -o -name '*.egg-info' \) -prune -exec rm -rf {} +
	rm -f $(distdir)/bindings/python/ucx_replay/*.so

# Remove the folders only if they are empty: the plugin's folder may be UCX's own.
uninstall-hook:
	rmdir "$(DESTDIR)$(ringincludedir)" "$(DESTDIR)$(plugindir)" 2>/dev/null || :

include src/Makefile.am
include src/ring/Makefile.am
include src/tools/Makefile.am
include examples/Makefile.am
include test/Makefile.am
