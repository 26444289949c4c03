cmake_minimum_required(VERSION 3.18)
project(irlens VERSION 0.1.0 LANGUAGES C)

option(IRLENS_CUDA "Build the CUDA backend if nvcc is found" ON)
option(IRLENS_TESTS "Build the unit tests and the stand-in CUDA driver" OFF)
option(IRLENS_WERROR "Treat warnings as errors" ON)
option(IRLENS_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(IRLENS_FUZZ "Build the fuzzer, with clang's libFuzzer and those sanitizers" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

add_compile_definitions(_XOPEN_SOURCE=700)
# The first two only free the vectoriser from errno and from floating-point traps. None changes a
# result, and the third keeps results the same on every processor.
add_compile_options(-fno-math-errno -fno-trapping-math -ffp-contract=off)
add_compile_options(-fopenmp-simd) # its vector loops, without its runtime
if(IRLENS_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link -Wno-pass-failed) # instrumented loops do not vectorise
  add_compile_definitions(__SANITIZE_ADDRESS__) # as gcc does
endif()
if(IRLENS_SANITIZE OR IRLENS_FUZZ)
  set(sanitizers -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
  add_compile_options(${sanitizers} -g -fno-omit-frame-pointer)
  add_link_options(${sanitizers})
endif()

# Table rows leave their last members out, so that warning is off.
set(IRLENS_WARNINGS -Wall -Wextra -Wpedantic -Wshadow -Wvla -Wstrict-prototypes
    -Wmissing-prototypes -Wno-missing-field-initializers)
if(IRLENS_WERROR)
  list(APPEND IRLENS_WARNINGS -Werror)
endif()

include(third_party/packages.cmake)
find_package(Threads REQUIRED)
foreach(dependency cjson cuda libpng protobuf-c xxhash zlib)
  include(third_party/${dependency}.cmake)
endforeach()

file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS ir/*.c runtime/*.c passes/*.c judge/*.c)
list(FILTER library_sources EXCLUDE REGEX "/runtime/cuda/[^/]*$")
include(ir/schema/embed.cmake)
add_library(irlens_core STATIC ${library_sources} ${IRLENS_SCHEMAS})
target_include_directories(irlens_core PUBLIC ${PROJECT_SOURCE_DIR})
target_compile_options(irlens_core PUBLIC ${IRLENS_WARNINGS})
target_link_libraries(irlens_core
  PUBLIC PkgConfig::CJSON m
  PRIVATE onnx_schema PkgConfig::ZLIB PkgConfig::XXHASH Threads::Threads)
set_source_files_properties(runtime/cpu/panels.c PROPERTIES COMPILE_OPTIONS -ffp-contract=fast)

if(IRLENS_HAS_CUDA)
  file(GLOB cuda_sources CONFIGURE_DEPENDS runtime/cuda/*.c)
  list(FILTER cuda_sources EXCLUDE REGEX "/absent\\.c$")
  target_sources(irlens_core PRIVATE ${cuda_sources})
  target_link_libraries(irlens_core PRIVATE cuda_headers ${CMAKE_DL_LIBS})
  set_source_files_properties(runtime/cuda/image.c PROPERTIES
    OBJECT_DEPENDS ${IRLENS_FATBIN} COMPILE_DEFINITIONS IRLENS_FATBIN="${IRLENS_FATBIN}")
else()
  target_sources(irlens_core PRIVATE runtime/cuda/absent.c)
endif()

file(GLOB_RECURSE report_sources CONFIGURE_DEPENDS report/*.c)
include(report/page/embed.cmake)
add_library(irlens_report STATIC ${report_sources} ${IRLENS_PAGE_ASSETS})
target_link_libraries(irlens_report PUBLIC irlens_core PRIVATE PkgConfig::PNG)

file(GLOB command_sources CONFIGURE_DEPENDS api/*.c api/commands/*.c api/options/*.c)
add_library(irlens_api STATIC ${command_sources})
target_link_libraries(irlens_api PUBLIC irlens_report)

file(GLOB program_sources CONFIGURE_DEPENDS cli/*.c)
list(FILTER program_sources EXCLUDE REGEX "/main\\.c$")
add_library(irlens_cli OBJECT ${program_sources})
target_compile_definitions(irlens_cli PUBLIC IRLENS_VERSION="${PROJECT_VERSION}")
target_link_libraries(irlens_cli PUBLIC irlens_api)
add_executable(irlens cli/main.c)
target_link_libraries(irlens PRIVATE irlens_cli)
include(packaging/manual/manual.cmake)

add_subdirectory(api)
include(cmake/install.cmake)

if(IRLENS_TESTS)
  enable_testing()
  add_subdirectory(examples/c)
  add_subdirectory(tests/unit)
  add_subdirectory(tests/mishaps)
  if(IRLENS_HAS_CUDA)
    add_subdirectory(tests/fake-cuda)
    add_subdirectory(tests/gpu)
  endif()
endif()
if(IRLENS_TESTS OR IRLENS_FUZZ)
  add_subdirectory(tests/fuzz)
endif()
