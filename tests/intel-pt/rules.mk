# Intel PT: a tool that stands in for the hardware, and the test that needs the real thing.

$(BUILD)/encode-pt: $(call objects_in,tests/intel-pt) $(call archives_of,binary model os base)
	$(call link,-lipt)

test-programs: $(BUILD)/encode-pt

# CI=true makes a skip a failure.
.PHONY: test-hardware
test-hardware: $(PROGRAM)
	@CI=true tests/run $(BUILD) intel-pt hardware
