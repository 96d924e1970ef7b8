# The core model beside the real CPU and llvm-mca, for benchmarks/model-*.sh.

$(BUILD)/judge-model: $(call objects_in,tests/model) \
		$(call objects_of,tests/unit/explain/samplers.cpp) $(call archives_of,explain) $(ARCHIVES)
	$(call link,$(LLVM_LIBS))

bench: $(BUILD)/judge-model
