# Seeded simulations of `diff`, for benchmarks/statistics.sh.

SIMULATION_OBJECT := $(BUILD)/release/tests/statistics/simulate_diffs.cpp.o

$(BUILD)/simulate-diffs: $(SIMULATION_OBJECT) \
		$(filter $(BUILD)/release/userspace/stats/% %/base/text.cpp.o %/base/units.cpp.o, \
			$(LIBRARY_OBJECTS))
	$(call step,LINK)
	$(Q)$(CXX) $(CXXFLAGS) $(LDFLAGS) $^ -lfmt -o $@

bench: $(BUILD)/simulate-diffs

-include $(SIMULATION_OBJECT:.o=.d)
