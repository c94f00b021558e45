find_package(GTest REQUIRED CONFIG)
include(schedule.cmake)

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt kernels/*/CMakeLists.txt)
foreach(suite ${suites})
  cmake_path(GET suite PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
hpinfer_schedule_tests(${CMAKE_CURRENT_SOURCE_DIR})
