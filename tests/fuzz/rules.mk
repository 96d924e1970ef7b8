# A libFuzzer target for each parser. `make fuzz` runs them in turn, for FUZZ_SECONDS each;
# `make fuzz FUZZERS=table` runs one. What they learn, and any input that fails, is in build/fuzz.

FUZZ_CXX ?= $(CLANGXX)
FUZZ_SECONDS ?= 300
FUZZERS ?= $(patsubst tests/fuzz/%.cpp,%,$(wildcard tests/fuzz/*.cpp))
FUZZ_FLAGS := -O1 -g1 -fsanitize=fuzzer,address,undefined,float-cast-overflow \
	-fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS

FUZZED_SOURCES := $(call sources_in,userspace/stats userspace/import) \
	$(addprefix userspace/,base/file.cpp base/text.cpp base/units.cpp base/wall_time.cpp \
		os/cpu_set.cpp os/memory_map.cpp model/tape.cpp binary/dwarf/package_index.cpp \
		recording/signature_json.cpp measure/conditions.cpp measure/value_spec.cpp)
FUZZED_OBJECTS := $(patsubst %,$(BUILD)/fuzzed/%.o,$(FUZZED_SOURCES))
FUZZER_OBJECTS := $(patsubst %,$(BUILD)/fuzzed/tests/fuzz/%.cpp.o,$(FUZZERS))
FUZZER_PROGRAMS := $(addprefix $(BUILD)/fuzz/,$(FUZZERS))

$(FUZZED_OBJECTS) $(FUZZER_OBJECTS): $(BUILD)/fuzzed/%.o: %
	$(call step,CXX)
	$(Q)$(FUZZ_CXX) $(PROJECT_FLAGS) $(FUZZ_FLAGS) -MMD -MP -c $< -o $@

$(FUZZER_PROGRAMS): $(BUILD)/fuzz/%: $(BUILD)/fuzzed/tests/fuzz/%.cpp.o $(FUZZED_OBJECTS)
	$(call step,LINK)
	$(Q)$(FUZZ_CXX) $(FUZZ_FLAGS) -pthread $^ -lfmt -lz -o $@

.PHONY: fuzzers fuzz
fuzzers: $(FUZZER_PROGRAMS)

fuzz: fuzzers
	$(Q)set -e; for name in $(FUZZERS); do \
		mkdir -p $(BUILD)/fuzz/$$name.corpus; \
		$(BUILD)/fuzz/$$name -max_total_time=$(FUZZ_SECONDS) -timeout=20 -verbosity=0 \
			-print_final_stats=1 -artifact_prefix=$(BUILD)/fuzz/$$name. \
			$(BUILD)/fuzz/$$name.corpus tests/fuzz/seeds/$$name; \
	done
