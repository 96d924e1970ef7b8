# The core model beside the real CPU and llvm-mca, for benchmarks/model-*.sh.

JUDGE_OBJECTS := $(call release_objects,$(call sources_in,tests/model))

$(BUILD)/judge-model: $(JUDGE_OBJECTS) $(MFIR_OBJECTS) $(LIBRARY_OBJECTS)
	$(call step,LINK)
	$(Q)$(CXX) $(CXXFLAGS) $(LDFLAGS) -pthread $^ $(LIBS) $(LLVM_LIBS) -o $@

bench: $(BUILD)/judge-model

-include $(JUDGE_OBJECTS:.o=.d)
