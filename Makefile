# Everything is built under build/. `scripts/bootstrap` installs what this needs.

PREFIX ?= /usr/local
DESTDIR ?=
BUILD ?= build

CXXFLAGS ?= -O2 -g1
CLANG ?= clang
# For code under the sanitizers, which it compiles in 30% less time than GCC.
CLANGXX ?= clang++
# Since version 21 it leaves system headers alone, which nearly halves its time.
CLANG_TIDY ?= $(firstword $(wildcard /usr/bin/clang-tidy-22) clang-tidy)
BPFTOOL ?= $(firstword $(wildcard /usr/sbin/bpftool) bpftool)
# `make WERROR=` builds with a compiler that has new warnings.
WERROR ?= -Werror
# `make JOINED=no` compiles file by file: slower from scratch, but with less memory. A build
# directory that was begun that way stays that way.
JOINED ?= $(if $(wildcard $(BUILD)/release/userspace/base/*.o),no,yes)

WARNINGS := -Wall -Wextra $(WERROR) -Wno-missing-field-initializers
GENERATED := $(BUILD)/generated
RUNNER := $(BUILD)/microflow-runner
STUB := $(BUILD)/microflow-stub.bin
DLFILTER := $(BUILD)/microflow-dlfilter.so
PROGRAM := $(BUILD)/bin/perf-microflow
# Programs of their own, so that a production host needs neither Z3 nor LLVM.
EXPLORE := $(BUILD)/libexec/perf-microflow/explore
EXPLAIN := $(BUILD)/libexec/perf-microflow/explain

PROJECT_FLAGS := -std=c++20 $(WARNINGS) -pthread -Iuserspace -Ibpf -isystem $(GENERATED) \
	-DMICROFLOW_RUNNER_PATH='"$(RUNNER)"' -DMICROFLOW_DLFILTER_PATH='"$(DLFILTER)"' \
	-DMICROFLOW_STUB_PATH='"$(STUB)"'
LIBS := -lbpf -ldw -lelf -lZydis -lsqlite3 -lzstd -llzma -lxxhash -lfmt -liberty -lz \
	-ltraceevent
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

reversed = $(if $(1),$(call reversed,$(wordlist 2,$(words $(1)),$(1))) $(firstword $(1)))

# From the highest layer down, which is the order that the linker needs.
FOLDERS := $(call reversed,$(shell grep -o '^[a-z][a-z0-9/]*' userspace/layers.txt))
LIBRARIES := $(filter-out runner stub, \
	$(call reversed,$(shell grep -o '^[a-z][a-z0-9]*' userspace/layers.txt | uniq)))
# Every program's command line. They are linked without the rest of their folder.
SHELL_SOURCES := perf-plugin/options.cpp perf-plugin/run_command.cpp

sources_in = $(sort $(wildcard $(addsuffix /*.cpp,$(1)) $(addsuffix /*.S,$(1))))

# Reading headers is most of the work, so the compiler takes each folder as one file. The unit
# tests' build and clang-tidy take a whole library, within which file-local names must be unique.
# That would hide a missing #include, so `make lint-includes` checks that each file compiles alone.
joined_in = $(filter-out %.S $(SHELL_SOURCES),$(call sources_in,$(1)))
with_code = $(foreach folder,$(1),$(if $(call joined_in,$(folder)),$(folder)))
folders_of = $(addprefix userspace/,$(filter $(1) $(addsuffix /%,$(1)),$(FOLDERS)))
TESTED_LIBRARIES := $(notdir $(call with_code,$(addprefix tests/unit/,$(LIBRARIES))))
# A part is a library with its sub-folders, or a folder outside userspace/.
JOINED_PARTS := $(addprefix userspace/,$(LIBRARIES)) perf-plugin tests/intel-pt tests/model \
	$(addprefix tests/unit/,$(TESTED_LIBRARIES))
part_of = $(if $(filter userspace/%,$(1)),userspace/$(word 2,$(subst /, ,$(1))),$(1))
parts_of = $(sort $(foreach folder,$(1),$(call part_of,$(folder))))
# From the lowest layer up, so that LLVM's headers come before libdw's macros.
folders_in = $(or $(call reversed,$(call folders_of,$(1:userspace/%=%))),$(1))

# objects_in FOLDERS[,VARIANT], where the variant is `release` or `sanitized`.
objects_of = $(patsubst %,$(BUILD)/$(or $(2),release)/%.o,$(1))
ifeq ($(JOINED),no)
objects_in = $(call objects_of,$(filter-out $(SHELL_SOURCES),$(call sources_in,$(1))),$(2))
else
objects_in = $(call objects_of,$(filter %.S,$(call sources_in,$(1))) $(addsuffix .joined, \
	$(if $(filter sanitized,$(2)),$(call parts_of,$(1)),$(call with_code,$(1)))),$(2))
endif
archives_of = $(patsubst %,$(BUILD)/$(or $(2),release)/lib%.a,$(1))
# libraries_from LIBRARY,LIST: that library, and all after it in the list that it may depend on.
libraries_from = $(if $(filter $(1),$(firstword $(2))),$(1) $(filter-out expl% $(1),$(2)), \
	$(call libraries_from,$(1),$(wordlist 2,$(words $(2)),$(2))))
system_libs_of = $(if $(filter explore,$(1)),-lz3) $(if $(filter explain,$(1)),$(LLVM_LIBS))

ARCHIVES := $(call archives_of,$(filter-out explain explore,$(LIBRARIES)))
SHELL_OBJECTS := $(call objects_of,$(SHELL_SOURCES))
RUNNER_OBJECTS := $(call objects_of,$(call sources_in,userspace/runner),freestanding)
GENERATED_HEADERS := $(GENERATED)/collector.skel.h $(GENERATED)/system_call_names.inc
MAN_PAGES := $(patsubst Documentation/%.adoc,$(BUILD)/%.1,$(wildcard Documentation/man/*.adoc))

.SECONDEXPANSION:
.DELETE_ON_ERROR:
.PHONY: all install dist check test test-programs unit-test end-to-end-test bench demo clean
.PHONY: beside-check beside-test kernels lint lint-includes lint-text format

all: $(PROGRAM) $(EXPLORE) $(EXPLAIN) $(MAN_PAGES)

# `make V=1` shows the commands.
ifeq ($(V),1)
step = @mkdir -p $(@D)
else
step = @mkdir -p $(@D) && echo '  $(1)	$@'
Q := @
endif

# ---- The product ----

define link
	$(call step,LINK)
	$(Q)$(CXX) $(CXXFLAGS) $(LDFLAGS) -pthread $^ $(LIBS) $(1) -o $@
endef

$(PROGRAM): $(call objects_in,perf-plugin) $(SHELL_OBJECTS) $(ARCHIVES)
	$(link)

$(EXPLORE) $(EXPLAIN): $(BUILD)/libexec/perf-microflow/%: \
		$(call objects_of,perf-plugin/libexec/%.cpp) $(SHELL_OBJECTS) $(call archives_of,%) $(ARCHIVES)
	$(call link,$(call system_libs_of,$*))

$(call archives_of,$(LIBRARIES)) $(call archives_of,$(LIBRARIES),sanitized): $(BUILD)/%.a: \
		$$(call objects_in,$$(call folders_of,$$(subst lib,,$$(*F))),$$(*D))
	$(call step,AR)
	$(Q)rm -f $@ && $(AR) qcsT $@ $^

$(RUNNER): $(RUNNER_OBJECTS)
	$(call step,LINK)
	$(Q)$(CXX) $(RUNNER_LINK_FLAGS) $^ -o $@

$(STUB): $(call objects_of,$(call sources_in,userspace/stub),freestanding) userspace/stub/stub.ld
	$(call step,LINK)
	$(Q)$(CXX) -nostdlib -static -Wl,--build-id=none,--oformat=binary $(filter %.o,$^) \
		-T $(lastword $^) -o $@

$(BUILD)/release/%.o: % | $(GENERATED_HEADERS)
	$(call step,CXX)
	$(Q)$(CXX) $(PROJECT_FLAGS) $(CPPFLAGS) $(CXXFLAGS) -MMD -MP -c $< -o $@

define join_folders
	@mkdir -p $(@D)
	$(Q)printf '#include "%s"  // NOLINT\n' $(foreach folder,$^,$(call joined_in,$(folder))) > $@
endef

.PRECIOUS: $(BUILD)/joined/%.cpp $(BUILD)/parts/%.cpp
$(BUILD)/joined/%.cpp: %
	$(join_folders)

$(BUILD)/parts/%.cpp: $$(call folders_in,$$*)
	$(join_folders)

$(BUILD)/release/%.joined.o: $(BUILD)/joined/%.cpp | $(GENERATED_HEADERS)
	$(call step,CXX)
	$(Q)$(CXX) $(PROJECT_FLAGS) $(CPPFLAGS) $(CXXFLAGS) $(JOINED_FLAGS) -MMD -MP -c $< -o $@

$(BUILD)/freestanding/userspace/runner/tape_player.cpp.o: RUNNER_FLAGS += -mgeneral-regs-only
$(BUILD)/freestanding/userspace/stub/%: RUNNER_FLAGS += -Ibpf -mgeneral-regs-only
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

$(BUILD)/man/%.1: Documentation/man/%.adoc
	$(call step,MAN)
	$(Q)asciidoctor --backend manpage --failure-level WARN --out-file $@ $<

# The plugin for `perf script`, which is embedded in the program. It needs only the C library,
# which perf has loaded already.
$(DLFILTER): userspace/paths/pt/dlfilter.c
	$(call step,CC)
	$(Q)$(CXX) -x c $(WARNINGS) -O2 -fPIC -shared -s -Wl,--as-needed $< -o $@

# What the compiler's dependency lists leave out: embedded files and generated headers.
compiled_from = $(call objects_of,userspace/$(1) $(patsubst %/,userspace/%.joined,$(dir $(1)))) \
	$(call objects_of,userspace/$(1) $(call part_of,userspace/$(1)).joined,sanitized)
$(call compiled_from,sandbox/process/runner_process.cpp): $(RUNNER)
$(call compiled_from,record/patch/stub_code.cpp): $(STUB)
$(call compiled_from,paths/pt/pt_decoder.cpp): $(DLFILTER)
$(call compiled_from,recording/format.cpp): $(shell find userspace -name '*.sql')
$(call compiled_from,record/uprobes/bpf_collector.cpp): $(GENERATED)/collector.skel.h
$(call compiled_from,view/html/html_page.cpp): $(wildcard userspace/view/html/assets/*)

install: all
	install -D -m 755 -t '$(DESTDIR)$(PREFIX)/bin' $(PROGRAM)
	install -D -m 755 -t '$(DESTDIR)$(PREFIX)/libexec/perf-microflow' $(EXPLORE) $(EXPLAIN)
	install -D -m 644 -t '$(DESTDIR)$(PREFIX)/share/man/man1' $(MAN_PAGES)
	install -D -m 644 -t '$(DESTDIR)$(PREFIX)/include' perf-plugin/include/microflow_label.h
	install -D -m 644 scripts/completion.bash \
		'$(DESTDIR)$(PREFIX)/share/bash-completion/completions/perf-microflow'
	install -D -m 644 -t '$(DESTDIR)$(PREFIX)/lib/systemd/system' deploy/systemd/*.service
	install -D -m 755 -t '$(DESTDIR)$(PREFIX)/share/perf-microflow' deploy/gate
	for file in $(patsubst deploy/%,%,$(wildcard deploy/*/*)); do \
		install -D -m 644 deploy/$$file '$(DESTDIR)$(PREFIX)/share/perf-microflow/'$$file; done

# ---- Packages ----

VERSION := $(shell sed -n 's/.*kVersion = "\(.*\)".*/\1/p' userspace/base/version.h)
STAGE := $(BUILD)/stage
LAUNCHER := $(BUILD)/microflow-launcher
TARBALL := $(BUILD)/perf-microflow-$(VERSION)-x86_64.tar.gz
DEBS := $(patsubst %,$(BUILD)/%_$(VERSION)_amd64.deb,perf-microflow perf-microflow-analysis)

dist: $(TARBALL) $(DEBS)

$(STAGE)/bin/perf-microflow: $(PROGRAM) $(EXPLORE) $(EXPLAIN) $(MAN_PAGES) scripts/completion.bash \
		deploy/gate $(wildcard deploy/*/*)
	$(Q)rm -rf $(STAGE)
	$(Q)$(MAKE) --silent install DESTDIR= PREFIX=$(STAGE)
	$(Q)strip $@ $(STAGE)/libexec/perf-microflow/*

$(LAUNCHER): perf-plugin/launcher/launcher.c
	$(call step,CC)
	$(Q)$(CC) $(WARNINGS) -O2 -static -s $< -o $@

$(TARBALL): $(STAGE)/bin/perf-microflow $(LAUNCHER) scripts/make-tarball README.md
	$(call step,TAR)
	$(Q)scripts/make-tarball $(STAGE) $(LAUNCHER) $@

$(DEBS): $(STAGE)/bin/perf-microflow scripts/make-deb
	$(call step,DEB)
	$(Q)scripts/make-deb $(STAGE) $@

# ---- The demo, tests and benchmarks ----

DEMO_PROGRAMS := $(BUILD)/demo/order-book $(BUILD)/demo/order-book-branchy

$(BUILD)/demo/order-book-branchy: DEMO_FLAGS := -DBRANCHY
$(DEMO_PROGRAMS): Documentation/demo/order_book.cpp Makefile
	$(call step,CXX)
	$(Q)$(CXX) -std=c++20 $(WARNINGS) $(DEMO_FLAGS) -O2 -g -pthread $< -o $@

demo: $(PROGRAM) $(DEMO_PROGRAMS)
	@scripts/demo $(BUILD)

$(BUILD)/sanitized/%.o: % | $(GENERATED_HEADERS)
	$(call step,CXX)
	$(Q)$(CLANGXX) $(PROJECT_FLAGS) $(SANITIZE_FLAGS) -MMD -MP -c $< -o $@

$(BUILD)/sanitized/%.joined.o: $(BUILD)/parts/%.cpp | $(GENERATED_HEADERS)
	$(call step,CXX)
	$(Q)$(CLANGXX) $(PROJECT_FLAGS) $(SANITIZE_FLAGS) -iquote . -MMD -MP -c $< -o $@

# Each library's tests are a program of their own, linked with that library and those below it.
$(addprefix $(BUILD)/unit-tests/,$(TESTED_LIBRARIES)): $(BUILD)/unit-tests/%: \
		$$(call objects_in,tests/unit/$$*,sanitized) \
		$$(call archives_of,$$(call libraries_from,$$*,$(LIBRARIES)),sanitized)
	$(call step,LINK)
	$(Q)$(CLANGXX) $(SANITIZE_FLAGS) -fuse-ld=lld -pthread $^ $(LIBS) $(call system_libs_of,$*) \
		-lgtest_main -lgtest -lrapidcheck -lcapstone -o $@

unit-test-%: $(BUILD)/unit-tests/%
	RC_PARAMS='seed=1' $< --gtest_brief=1

# `make unit-test-record` builds and runs only the tests of that library.
unit-test: $(addprefix unit-test-,$(TESTED_LIBRARIES))

$(BUILD)/compare-traces: $(call objects_of,tests/tools/compare_traces.cpp) $(ARCHIVES)
	$(link)

test-programs: all $(DEMO_PROGRAMS) $(BUILD)/compare-traces

# Debian 12's kernels, for scripts/in-kernel. Remove the directory to get newer ones.
kernels: $(BUILD)/kernels/6.1/vmlinuz $(BUILD)/kernels/6.12/vmlinuz

$(BUILD)/kernels/%/vmlinuz:
	$(call step,FETCH)
	$(Q)scripts/fetch-kernel $* $(@D)

# `make end-to-end-test TESTS='redis recursion'` runs only those.
end-to-end-test: test-programs
	@tests/run $(BUILD) end-to-end $(TESTS)

# The end-to-end tests often wait, so the linters and the unit tests' build use the CPU time that
# they leave. The unit tests themselves must not meet those tests' probes.
check test: test-programs dist kernels
	@$(MAKE) --no-print-directory end-to-end-test beside-$@
	@$(MAKE) --no-print-directory unit-test

beside-check beside-test:
	@chrt --idle 0 $(MAKE) --no-print-directory $(if $(filter beside-check,$@),lint) \
		$(addprefix $(BUILD)/unit-tests/,$(TESTED_LIBRARIES))

# `make bench TESTS=census` runs only that one. The run ends with a table of the missed targets.
bench: all $(DEMO_PROGRAMS) $(BUILD)/compare-traces
	@tests/run $(BUILD) benchmarks $(TESTS)

# Parts with rules of their own.
include $(wildcard tests/*/rules.mk)

# ---- Lint ----

CODE := $(shell find bpf Documentation/demo perf-plugin tests userspace \
	-name '*.c' -o -name '*.cpp' -o -name '*.h')
SCRIPTS := .ci/run deploy/gate tests/run $(wildcard scripts/*) $(shell find tests -name '*.sh')
JOINED_CODE := $(call joined_in,$(foreach part,$(JOINED_PARTS),$(call folders_in,$(part))))
LINT_STAMPS := $(patsubst %,$(BUILD)/tidy/%.joined.ok,$(JOINED_PARTS)) \
	$(patsubst %,$(BUILD)/tidy/%.ok,$(filter-out %.h $(JOINED_CODE),$(CODE)))

lint_flags = -iquote . \
	$(if $(filter bpf/%,$<),$(BPF_FLAGS),$(if $(filter %.c,$<),,$(PROJECT_FLAGS)))
lint_dependencies = -MP -MT $@ -MF $(@:.ok=.d)

define tidy
	$(call step,TIDY)
	$(Q)$(CLANG_TIDY) --quiet --config-file=.clang-tidy $< -- $(lint_flags) 2> $@.log \
		|| { cat $@.log; exit 1; }
	$(Q)$(CLANG) $(lint_flags) -MM $(lint_dependencies) $< && touch $@
endef

$(BUILD)/tidy/%.ok: % .clang-tidy | $(GENERATED_HEADERS)
	$(tidy)

$(BUILD)/tidy/%.joined.ok: $(BUILD)/parts/%.cpp .clang-tidy | $(GENERATED_HEADERS)
	$(tidy)

# Nearly every file gets these headers through those of base/ or model/, so they are read only once.
COMMON_HEADERS := algorithm array fmt/core.h functional map memory optional set span string vector
COMMON_PCH := $(BUILD)/alone/common.pch

$(COMMON_PCH):
	$(call step,PCH)
	$(Q)printf '#include <%s>\n' $(COMMON_HEADERS) > $(@:.pch=.h)
	$(Q)$(CLANGXX) $(PROJECT_FLAGS) -fpch-instantiate-templates -x c++-header $(@:.pch=.h) -o $@

$(BUILD)/alone/%.ok: % $(COMMON_PCH) | $(GENERATED_HEADERS)
	$(call step,ALONE)
	$(Q)$(CLANGXX) $(PROJECT_FLAGS) -include-pch $(COMMON_PCH) -fsyntax-only \
		-MMD $(lint_dependencies) $< && touch $@

lint: lint-text $(LINT_STAMPS)

# Not part of `make check`: it takes as long as a whole build.
lint-includes: $(patsubst %,$(BUILD)/alone/%.ok,$(JOINED_CODE))

lint-text:
	$(Q)clang-format --dry-run --Werror $(CODE)
	$(Q)shellcheck --external-sources --source-path=SCRIPTDIR $(SCRIPTS)
	$(Q)scripts/check-layers

format:
	clang-format -i $(CODE)

clean:
	rm -rf $(BUILD)

-include $(shell find $(BUILD) -name '*.d' -type f 2>/dev/null)
