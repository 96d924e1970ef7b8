# Recordings of simulated hosts, for the tests and the benchmark of folders.

$(BUILD)/simulate-fleet: $(call objects_of,tests/fleet/simulate_fleet.cpp) $(ARCHIVES)
	$(link)

test-programs bench: $(BUILD)/simulate-fleet
