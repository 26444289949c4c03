# With IRLENS_FUZZ this is libFuzzer. Otherwise it only replays the files that it is given.
add_executable(fuzz graphs.c models.c scratch.c syntax.c targets.c tensors.c)
add_library(fuzz_mutator OBJECT mutate.c)
target_link_libraries(fuzz_mutator PRIVATE irlens_core)
target_link_libraries(fuzz PRIVATE irlens_core)
target_link_options(fuzz PRIVATE -Wl,--wrap=file_map) # see scratch.c
if(IRLENS_FUZZ)
  target_link_libraries(fuzz PRIVATE fuzz_mutator -fsanitize=fuzzer)
else()
  target_sources(fuzz PRIVATE replay.c)
endif()
