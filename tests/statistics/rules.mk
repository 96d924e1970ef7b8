# Seeded simulations of `diff`, for benchmarks/statistics.sh.

$(BUILD)/simulate-diffs: $(call objects_of,tests/statistics/simulate_diffs.cpp) \
		$(call archives_of,stats base)
	$(link)

bench: $(BUILD)/simulate-diffs
