# A script, run at every build, that records the commit. The file changes only when the commit does.
execute_process(COMMAND git describe --always --dirty --abbrev=12 WORKING_DIRECTORY ${SOURCE_DIR}
                OUTPUT_VARIABLE COMMIT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
if(NOT COMMIT OR NOT EXISTS ${SOURCE_DIR}/.git)
  set(COMMIT unknown)
endif()
file(CONFIGURE OUTPUT ${OUTPUT} @ONLY CONTENT [[
#include "ranks/build_info.hpp"

std::vector<hpinfer::records::Property> hpinfer::ranks::build_info() {
  return {{"version", "@VERSION@"}, {"commit", "@COMMIT@"}, {"compiler", R"(@COMPILER@)"},
          {"flags", R"flags(@FLAGS@)flags"}, {"cuda", R"(@CUDA@)"}};
}
]])
