# Which tests may run together. scripts/test gives ctest five slots, and an ordinary test takes two.

# These compare the speeds of ranks, or have tight time limits, so nothing else runs.
set(alone_tests system_language_models system_layouts system_probes system_acceptance shaped_link emulated_first_run)
# These count on a pace, as for a fault that strikes at the 200th batch, and a busy neighbour can slow spinning
# ranks tenfold. They take four slots, which leaves only the background.
set(quiet_tests system_latency system_endpoints system_endpoint_errors system_serving system_faults system_launch
                system_interruptions system_outputs system_endpoint_doubts system_commands system_mlperf_files slurm gpu_rehearsal emulated_cluster
                system_span system_users system_traces system_chats)
# These only compute. They share the fifth slot, and get a core only while no other test wants it.
set(background_tests rehearsal pytorch images cuda_libraries verdict acceptance)
# These start first, so that the end does not wait for them.
set(long_tests rehearsal analysis)

# hpinfer_add_test(NAME command...)
function(hpinfer_add_test name)
  if(name IN_LIST background_tests)
    list(PREPEND ARGN chrt --idle 0)
  endif()
  add_test(NAME ${name} COMMAND ${ARGN})
endfunction()

# hpinfer_pytest(NAME options and paths...)
function(hpinfer_pytest name)
  hpinfer_add_test(${name} ${HPINFER_PYTHON} -B -m pytest -q -rs -p no:cacheprovider ${ARGN})
endfunction()

function(hpinfer_schedule_tests folder)
  get_property(tests DIRECTORY ${folder} PROPERTY TESTS)
  foreach(test ${tests})
    set(properties PROCESSORS 2)
    if(test IN_LIST alone_tests)
      set(properties RUN_SERIAL ON)
    elseif(test IN_LIST quiet_tests)
      set(properties PROCESSORS 4 COST 2000)
    elseif(test IN_LIST background_tests)
      set(properties PROCESSORS 1 RESOURCE_LOCK background TIMEOUT 3000)
    endif()
    if(test IN_LIST long_tests)
      list(APPEND properties COST 1000)
    endif()
    # The label `ranks` marks the tests that need a launcher.
    get_test_property(${test} ENVIRONMENT DIRECTORY ${folder} environment)
    if(test MATCHES "_ranks$" OR environment MATCHES "MPIEXEC=")
      list(APPEND properties LABELS ranks)
    endif()
    set_tests_properties(${test} DIRECTORY ${folder} PROPERTIES ${properties})
  endforeach()
  get_property(subfolders DIRECTORY ${folder} PROPERTY SUBDIRECTORIES)
  foreach(subfolder ${subfolders})
    hpinfer_schedule_tests(${subfolder})
  endforeach()
endfunction()
