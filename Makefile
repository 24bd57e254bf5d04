# Builds partexec with PGXS.  README.md describes the targets.

EXTENSION = partexec
EXTVERSION := $(shell sed -n "s/^default_version = '\(.*\)'/\1/p" partexec.control)

MODULE_big = partexec
PGFILEDESC = "partexec - run big jobs in disjoint packages"
OBJS = $(patsubst %.c,%.o,$(sort $(wildcard src/*.c src/*/*.c src/*/*/*.c)))
PG_CPPFLAGS = -Isrc -idirafter src/internals/fallback -DPARTEXEC_VERSION='"$(EXTVERSION)"'

# Blocks on foreign partitions talk to their servers.
PG_CPPFLAGS += -I$(libpq_srcdir)
SHLIB_LINK_INTERNAL = $(libpq)

# The extension script is the files of sql/, in the order of their names.
DATA_built = $(EXTENSION)--$(EXTVERSION).sql

# These scripts lead from each released version to the next.
DATA = $(sort $(wildcard sql/updates/*.sql))

REGRESS = $(sort $(basename $(notdir $(wildcard test/sql/*.sql))))
REGRESS_OPTS = --inputdir=test --encoding=UTF8 --no-locale
ISOLATION = $(sort $(basename $(notdir $(wildcard test/specs/*.spec))))
ISOLATION_OPTS = --inputdir=test --outputdir=.
TAP_TESTS = 1
PROVE_TESTS = test/t/*.pl

EXTRA_CLEAN = test/output .built-for $(OBJS:.o=.d) $(wildcard $(EXTENSION)--*.sql)

PG_CONFIG ?= pg_config
export PG_CONFIG

# These targets install what they need, so they must work without PGXS.
SCRIPTED = demo test test-versions test-checked test-install fuzz bench lint dist deb

ifeq ($(filter $(SCRIPTED),$(MAKECMDGOALS)),)
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)

PG_PROVE_FLAGS += -I test/lib

# A binary distribution may name a compiler that this machine lacks.
ifeq ($(shell command -v $(firstword $(CC))),)
CC = cc
override CFLAGS := $(filter-out -Wmissing-variable-declarations,$(CFLAGS))
endif

# Other libraries in the server may use the same names as this one.
ifeq ($(PORTNAME),linux)
SHLIB_LINK += -Wl,-Bsymbolic
endif

# The compiler notes which headers each object depends on.
$(OBJS): override CFLAGS += -MMD -MP
-include $(OBJS:.o=.d)

$(OBJS): .built-for

# Objects that were compiled for another server or version are out of date.
BUILT_FOR = $(includedir_server) $(EXTVERSION)
.built-for: FORCE
	@echo '$(BUILT_FOR)' | cmp -s - $@ || echo '$(BUILT_FOR)' > $@

.PHONY: FORCE

$(DATA_built): $(sort $(wildcard sql/*.sql))
	cat $^ > $@
endif

.PHONY: $(SCRIPTED)

demo:
	@test/demo.sh

test:
	@test/test.sh $(TESTS)

test-versions:
	@test/versions.sh $(TESTS)

test-checked:
	@test/checked.sh $(TESTS)

test-install:
	@test/install.sh

fuzz:
	@test/fuzz.sh --seconds $(or $(SECONDS),600)

bench:
	@test/bench.sh $(foreach suite,$(SUITES),'$(suite)')

lint:
	@test/lint.sh

dist:
	git archive --prefix=$(EXTENSION)-$(EXTVERSION)/ \
		-o $(EXTENSION)-$(EXTVERSION).tar.gz HEAD

deb:
	@tools/deb.sh $(EXTVERSION)
