# The plugin for `perf script`. It is embedded in the program, and loaded from a memfd.

DLFILTER := $(BUILD)/microflow-dlfilter.so
PROJECT_FLAGS += -DMICROFLOW_DLFILTER_PATH='"$(DLFILTER)"'

# It needs only the C library, which perf has loaded already.
$(DLFILTER): perf-plugin/dlfilter/dlfilter.c
	$(call step,CC)
	$(Q)$(CXX) -x c $(WARNINGS) -O2 -fPIC -shared -s -Wl,--as-needed $< -o $@

$(call objects_of,tail/pt_decoder.cpp): $(DLFILTER)
