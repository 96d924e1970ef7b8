# Seeded simulations of `diff`, for benchmarks/statistics.sh.

SIMULATION_OBJECT := $(BUILD)/release/tests/statistics/simulate_diffs.cpp.o

$(BUILD)/simulate-diffs: $(SIMULATION_OBJECT) $(call objects_in,userspace/stats userspace/base)
	$(call step,LINK)
	$(Q)$(CXX) $(CXXFLAGS) $(LDFLAGS) -pthread $^ $(LIBS) -o $@

bench: $(BUILD)/simulate-diffs

-include $(SIMULATION_OBJECT:.o=.d)
