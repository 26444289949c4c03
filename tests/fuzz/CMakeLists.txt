# With IRLENS_FUZZ this is libFuzzer. Otherwise it only replays the files that it is given.
add_executable(fuzz graphs.c models.c scratch.c syntax.c targets.c tensors.c)
add_library(fuzz_mutator OBJECT mutate.c)
target_link_libraries(fuzz_mutator PRIVATE irlens_core)
target_link_libraries(fuzz PRIVATE irlens_core)
target_link_options(fuzz PRIVATE -Wl,--wrap=file_map,--wrap=operators_index)
if(IRLENS_FUZZ)
  target_link_libraries(fuzz PRIVATE fuzz_mutator -fsanitize=fuzzer)
  # Watching comparisons helps to get past a parser, and only slows what computes.
  file(GLOB_RECURSE computing ${PROJECT_SOURCE_DIR}/runtime/*.c ${PROJECT_SOURCE_DIR}/judge/*.c
       ${PROJECT_SOURCE_DIR}/ir/base/*.c)
  list(FILTER computing EXCLUDE REGEX "/(json|zip)\\.c$")
  set_source_files_properties(${computing} DIRECTORY ${PROJECT_SOURCE_DIR}
    PROPERTIES COMPILE_FLAGS -fno-sanitize-coverage=trace-cmp)
else()
  target_sources(fuzz PRIVATE replay.c)
endif()
