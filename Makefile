# Everything is built under build/. `scripts/bootstrap` installs what this needs.

PREFIX ?= /usr/local
DESTDIR ?=
BUILD ?= build

CXXFLAGS ?= -O2 -g1
CLANG ?= clang
# For code under the sanitizers, which it compiles in 30% less time than GCC.
CLANGXX ?= clang++
BPFTOOL ?= $(firstword $(wildcard /usr/sbin/bpftool) bpftool)
# `make WERROR=` builds with a compiler that has new warnings.
WERROR ?= -Werror
# `make JOINED=no` compiles file by file: slower from scratch, but quicker after an edit, and with
# less memory. A build directory that was begun that way stays that way.
JOINED ?= $(if $(wildcard $(BUILD)/release/userspace/base/*.o),no,yes)

WARNINGS := -Wall -Wextra $(WERROR) -Wno-missing-field-initializers
GENERATED := $(BUILD)/generated
RUNNER := $(BUILD)/microflow-runner
PROGRAM := $(BUILD)/bin/perf-microflow
# Programs of their own, so that a production host needs neither Z3 nor LLVM.
EXPLORE := $(BUILD)/libexec/perf-microflow/explore
EXPLAIN := $(BUILD)/libexec/perf-microflow/explain

PROJECT_FLAGS := -std=c++20 $(WARNINGS) -pthread -Iuserspace -Ibpf -isystem $(GENERATED) \
	-DMICROFLOW_RUNNER_PATH='"$(RUNNER)"'
LIBS := -lbpf -ldw -lelf -lZydis -lsqlite3 -lzstd -lxxhash -lfmt -liberty -lz -ltraceevent
LLVM_CONFIG ?= $(firstword $(wildcard /usr/bin/llvm-config-19) llvm-config)
LLVM_FLAGS := -isystem $(shell $(LLVM_CONFIG) --includedir)
LLVM_LIBS := $(shell $(LLVM_CONFIG) --ldflags --libs --link-shared)
PROJECT_FLAGS += $(LLVM_FLAGS)

# The address is kBase in userspace/runner/protocol.h.
RUNNER_FLAGS := -std=c++20 $(WARNINGS) -Iuserspace -O2 -fPIE -ffreestanding -fno-exceptions \
	-fno-rtti -fno-stack-protector -fcf-protection=none -fvisibility=hidden -U_FORTIFY_SOURCE
RUNNER_LINK_FLAGS := -nostdlib -static -no-pie -s -Wl,--no-relax,-Ttext-segment=0x3a5a00000000
BPF_FLAGS := -target bpf -mcpu=v3 -O2 -g $(WARNINGS) -I/usr/include/x86_64-linux-gnu
SANITIZE_FLAGS := -O0 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all \
	-D_GLIBCXX_ASSERTIONS
# GCC takes any included file for a header, in which a file-local type would be a mistake.
JOINED_FLAGS := -iquote . -Wno-subobject-linkage

# The largest come first, so that no CPU idles while the last one compiles.
LIBRARIES := $(addprefix userspace/,view replay collect recording tail binary import diff stats \
	base)
# Every program's command line. They are linked without the rest of their directory.
SHELL_SOURCES := perf-plugin/options.cpp perf-plugin/run_command.cpp

sources_in = $(sort $(wildcard $(addsuffix /*.cpp,$(1)) $(addsuffix /*.S,$(1))))

# Reading headers is most of the work, so the compiler and clang-tidy take each directory as one
# file. File-local names must be unique within a directory. The order is fixed, so that a file that
# leans on a neighbour's includes builds for everybody if it builds for anybody.
joined_in = $(filter-out %.S $(SHELL_SOURCES),$(call sources_in,$(1)))
with_code = $(foreach directory,$(1),$(if $(call joined_in,$(directory)),$(directory)))
TESTED_DIRECTORIES := $(call with_code,tests/unit tests/unit/explore tests/unit/mfir \
	userspace/explore userspace/mfir $(LIBRARIES))
JOINED_DIRECTORIES := $(TESTED_DIRECTORIES) perf-plugin tests/intel-pt

release_objects = $(patsubst %,$(BUILD)/release/%.o,$(1))
ifeq ($(JOINED),no)
objects_in = $(call release_objects,$(filter-out $(SHELL_SOURCES),$(call sources_in,$(1))))
else
objects_in = $(patsubst %,$(BUILD)/release/%.joined.o,$(call with_code,$(1))) \
	$(call release_objects,$(filter %.S,$(call sources_in,$(1))))
endif

LIBRARY_OBJECTS := $(call objects_in,$(LIBRARIES))
SHELL_OBJECTS := $(call release_objects,$(SHELL_SOURCES))
PROGRAM_OBJECTS := $(LIBRARY_OBJECTS) $(call objects_in,perf-plugin) $(SHELL_OBJECTS)
EXPLORE_OBJECTS := $(call objects_in,userspace/explore)
MFIR_OBJECTS := $(call objects_in,userspace/mfir)
LIBEXEC_OBJECTS := $(call release_objects,$(call sources_in,perf-plugin/libexec))
TOOL_OBJECT := $(call release_objects,tests/tools/compare_traces.cpp)
RUNNER_OBJECTS := $(patsubst %,$(BUILD)/freestanding/%.o,$(call sources_in,userspace/runner))
UNIT_OBJECTS := $(patsubst %,$(BUILD)/sanitized/%.o,$(TESTED_DIRECTORIES)) \
	$(filter %.S.o,$(LIBRARY_OBJECTS) $(EXPLORE_OBJECTS) $(MFIR_OBJECTS))
GENERATED_HEADERS := $(GENERATED)/collector.skel.h $(GENERATED)/system_call_names.inc
MAN_PAGES := $(patsubst Documentation/%.adoc,$(BUILD)/man/%.1,$(wildcard Documentation/*.adoc))

.DELETE_ON_ERROR:
.PHONY: all install dist check test test-programs unit-test end-to-end-test bench demo clean
.PHONY: lint lint-text format

all: $(PROGRAM) $(EXPLORE) $(EXPLAIN) $(MAN_PAGES)

# `make V=1` shows the commands.
ifeq ($(V),1)
step = @mkdir -p $(@D)
else
step = @mkdir -p $(@D) && echo '  $(1)	$@'
Q := @
endif

# ---- The product ----

$(PROGRAM): $(PROGRAM_OBJECTS)
$(BUILD)/compare-traces: $(TOOL_OBJECT) $(LIBRARY_OBJECTS)
$(EXPLORE): $(filter %/explore.cpp.o,$(LIBEXEC_OBJECTS)) $(EXPLORE_OBJECTS)
$(EXPLORE): LIBS += -lz3
$(EXPLAIN): $(filter %/explain.cpp.o,$(LIBEXEC_OBJECTS)) $(MFIR_OBJECTS)
$(EXPLAIN): LIBS += $(LLVM_LIBS)
$(EXPLORE) $(EXPLAIN): $(SHELL_OBJECTS) $(LIBRARY_OBJECTS)
$(PROGRAM) $(EXPLORE) $(EXPLAIN) $(BUILD)/compare-traces:
	$(call step,LINK)
	$(Q)$(CXX) $(CXXFLAGS) $(LDFLAGS) -pthread $^ $(LIBS) -o $@

$(RUNNER): $(RUNNER_OBJECTS)
	$(call step,LINK)
	$(Q)$(CXX) $(RUNNER_LINK_FLAGS) $^ -o $@

$(BUILD)/release/%.o: % | $(GENERATED_HEADERS)
	$(call step,CXX)
	$(Q)$(CXX) $(PROJECT_FLAGS) $(CPPFLAGS) $(CXXFLAGS) -MMD -MP -c $< -o $@

.PRECIOUS: $(BUILD)/joined/%.cpp
$(BUILD)/joined/%.cpp: %
	@mkdir -p $(@D)
	$(Q)printf '#include "%s"  // NOLINT\n' $(call joined_in,$*) > $@

$(BUILD)/release/%.joined.o: $(BUILD)/joined/%.cpp | $(GENERATED_HEADERS)
	$(call step,CXX)
	$(Q)$(CXX) $(PROJECT_FLAGS) $(CPPFLAGS) $(CXXFLAGS) $(JOINED_FLAGS) -MMD -MP -c $< -o $@

$(BUILD)/freestanding/%.o: % Makefile
	$(call step,CXX)
	$(Q)$(CXX) $(RUNNER_FLAGS) -MMD -MP -c $< -o $@

$(BUILD)/bpf/%.bpf.o: bpf/%.bpf.c Makefile
	$(call step,BPF)
	$(Q)$(CLANG) $(BPF_FLAGS) -MMD -MP -c $< -o $@

$(GENERATED)/collector.skel.h: $(BUILD)/bpf/collector.bpf.o
	$(call step,GEN)
	$(Q)$(BPFTOOL) gen skeleton $< name collector_bpf > $@

$(GENERATED)/system_call_names.inc:
	$(call step,GEN)
	$(Q)$(CXX) -E -dM -include asm/unistd_64.h -x c++ /dev/null \
		| sed -n 's/^#define __NR_\([a-z0-9_]*\) \([0-9]*\)$$/{\2, "\1"},/p' > $@

$(BUILD)/man/%.1: Documentation/%.adoc
	$(call step,MAN)
	$(Q)asciidoctor --backend manpage --failure-level WARN --out-file $@ $<

# What the compiler's dependency lists leave out: embedded files and generated headers.
objects_of = $(BUILD)/release/userspace/$(1).o \
	$(patsubst %/,$(BUILD)/release/userspace/%.joined.o,$(dir $(1))) \
	$(patsubst %/,$(BUILD)/sanitized/userspace/%.o,$(dir $(1)))
$(call objects_of,replay/runner_process.cpp): $(RUNNER)
$(call objects_of,recording/format.cpp): $(wildcard userspace/recording/schema*.sql)
$(call objects_of,collect/bpf_collector.cpp): $(GENERATED)/collector.skel.h
$(call objects_of,view/html_page.cpp): $(wildcard userspace/view/html_assets/*)

install: all
	install -D -m 755 -t '$(DESTDIR)$(PREFIX)/bin' $(PROGRAM)
	install -D -m 755 -t '$(DESTDIR)$(PREFIX)/libexec/perf-microflow' $(EXPLORE) $(EXPLAIN)
	install -D -m 644 -t '$(DESTDIR)$(PREFIX)/share/man/man1' $(MAN_PAGES)
	install -D -m 644 scripts/completion.bash \
		'$(DESTDIR)$(PREFIX)/share/bash-completion/completions/perf-microflow'

# For production hosts. An old-style RPATH also covers the libraries' own dependencies.
VERSION := $(shell sed -n 's/.*kVersion = "\(.*\)".*/\1/p' userspace/base/version.h)
DIST := $(BUILD)/perf-microflow-$(VERSION)-x86_64

dist: all
	rm -rf $(DIST)
	$(Q)$(MAKE) --no-print-directory install DESTDIR= PREFIX=$(DIST)
	rm -r $(DIST)/libexec
	$(Q)$(CXX) $(LDFLAGS) -s -pthread $(PROGRAM_OBJECTS) $(LIBS) -o $(DIST)/bin/perf-microflow \
		-Wl,--disable-new-dtags,-rpath,'$$ORIGIN/../lib'
	scripts/make-dist $(DIST)

# ---- The demo, tests and benchmarks ----

DEMO_PROGRAMS := $(BUILD)/demo/order-book $(BUILD)/demo/order-book-branchy

$(BUILD)/demo/order-book-branchy: DEMO_FLAGS := -DBRANCHY
$(DEMO_PROGRAMS): demo/order_book.cpp Makefile
	$(call step,CXX)
	$(Q)$(CXX) -std=c++20 $(WARNINGS) $(DEMO_FLAGS) -O2 -g -pthread $< -o $@

demo: $(PROGRAM) $(DEMO_PROGRAMS)
	@demo/run $(BUILD)

$(BUILD)/sanitized/%.o: $(BUILD)/joined/%.cpp | $(GENERATED_HEADERS)
	$(call step,CXX)
	$(Q)$(CLANGXX) $(PROJECT_FLAGS) $(SANITIZE_FLAGS) -iquote . -MMD -MP -c $< -o $@

$(BUILD)/unit-tests: $(UNIT_OBJECTS)
	$(call step,LINK)
	$(Q)$(CLANGXX) $(SANITIZE_FLAGS) -pthread $^ $(LIBS) -lz3 $(LLVM_LIBS) \
		-lgtest_main -lgtest -lrapidcheck -o $@

unit-test: $(BUILD)/unit-tests
	RC_PARAMS='seed=1' $(BUILD)/unit-tests --gtest_brief=1

test-programs: all $(DEMO_PROGRAMS) $(BUILD)/compare-traces

# `make end-to-end-test TESTS='redis recursion'` runs only those.
end-to-end-test: test-programs
	@tests/run $(BUILD) end-to-end $(TESTS)

# The end-to-end tests start when all else is over, and have the machine to themselves.
check: lint
check test: unit-test test-programs
	@$(MAKE) --no-print-directory end-to-end-test

bench: all $(DEMO_PROGRAMS) $(BUILD)/compare-traces
	@tests/run $(BUILD) benchmarks $(TESTS)

# Parts with rules of their own.
include $(wildcard perf-plugin/*/rules.mk tests/*/rules.mk)

# ---- Lint ----

CODE := $(shell find bpf demo perf-plugin tests userspace \
	-name '*.c' -o -name '*.cpp' -o -name '*.h')
SCRIPTS := .ci/run demo/run tests/run $(wildcard scripts/* tests/*.sh tests/*/*.sh)
JOINED_CODE := $(call joined_in,$(JOINED_DIRECTORIES))
TIDY_STAMPS := $(patsubst %,$(BUILD)/tidy/%.joined.ok,$(JOINED_DIRECTORIES)) \
	$(patsubst %,$(BUILD)/tidy/%.ok,$(filter-out %.h $(JOINED_CODE),$(CODE)))

tidy_flags = $(if $(filter bpf/%,$(1)),$(BPF_FLAGS),$(if $(filter %.c,$(1)),,$(PROJECT_FLAGS)))

define tidy
	$(call step,TIDY)
	$(Q)clang-tidy --quiet --config-file=.clang-tidy $< -- -iquote . $(call tidy_flags,$<) \
		2> $@.log || { cat $@.log; exit 1; }
	$(Q)touch $@
endef

$(BUILD)/tidy/%.ok: % .clang-tidy $(filter %.h,$(CODE)) | $(GENERATED_HEADERS)
	$(tidy)

$(BUILD)/tidy/%.joined.ok: $(BUILD)/joined/%.cpp .clang-tidy $(filter %.h,$(CODE)) $(JOINED_CODE) \
		| $(GENERATED_HEADERS)
	$(tidy)

lint: lint-text $(TIDY_STAMPS)

lint-text:
	$(Q)clang-format --dry-run --Werror $(CODE)
	$(Q)shellcheck --external-sources --source-path=SCRIPTDIR $(SCRIPTS)
	$(Q)scripts/check-layers

format:
	clang-format -i $(CODE)

clean:
	rm -rf $(BUILD)

-include $(patsubst %.o,%.d,$(PROGRAM_OBJECTS) $(RUNNER_OBJECTS) $(UNIT_OBJECTS) $(TOOL_OBJECT) \
		$(EXPLORE_OBJECTS) $(MFIR_OBJECTS) $(LIBEXEC_OBJECTS)) \
	$(BUILD)/bpf/collector.bpf.d
