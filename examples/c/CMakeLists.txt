cmake_minimum_required(VERSION 3.18)
project(irlens_examples LANGUAGES C)

if(NOT TARGET irlens::irlens) # as it is when irlens's own tests build these
  find_package(irlens 0.1 REQUIRED)
endif()

foreach(example check record)
  add_executable(${example} ${example}.c)
  target_link_libraries(${example} PRIVATE irlens::irlens m)
endforeach()
