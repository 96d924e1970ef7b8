# Intel PT: a tool that stands in for the hardware, and the test that needs the real thing.

ENCODER_OBJECTS := $(call objects_in,tests/intel-pt)

$(BUILD)/encode-pt: $(ENCODER_OBJECTS) $(call objects_in,userspace/base userspace/binary)
	$(call step,LINK)
	$(Q)$(CXX) $(CXXFLAGS) $(LDFLAGS) -pthread $^ $(LIBS) -lipt -o $@

test-programs: $(BUILD)/encode-pt

# CI=true makes a skip a failure.
.PHONY: test-hardware
test-hardware: $(PROGRAM)
	@CI=true tests/run $(BUILD) intel-pt hardware

-include $(ENCODER_OBJECTS:.o=.d)
