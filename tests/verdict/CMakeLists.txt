hpinfer_test(verdict hpinfer_verdict)
set_source_files_properties(search_test.cpp PROPERTIES COMPILE_OPTIONS -O2) # It simulates 100 million requests.
