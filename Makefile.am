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

include src/Makefile.am
include examples/Makefile.am
include test/Makefile.am
