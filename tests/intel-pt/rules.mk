# Intel PT: a tool that stands in for the hardware, and the test that needs the real thing.

ENCODER_OBJECTS := $(patsubst %,$(BUILD)/release/%.o,$(call sources_in,tests/intel-pt))

$(BUILD)/encode-pt: $(ENCODER_OBJECTS) \
		$(filter $(BUILD)/release/userspace/base/% $(BUILD)/release/userspace/binary/%, \
			$(LIBRARY_OBJECTS))
	$(call step,LINK)
	$(Q)$(CXX) $(CXXFLAGS) $(LDFLAGS) -pthread $^ $(LIBS) -lipt -o $@

end-to-end-test: $(BUILD)/encode-pt

# CI=true makes a skip a failure.
.PHONY: test-hardware
test-hardware: $(PROGRAM)
	@CI=true tests/run $(BUILD) intel-pt hardware

-include $(ENCODER_OBJECTS:.o=.d)
