# libirlens is linked from the same objects as the program, and takes only those that it uses.
# A hidden function cannot be replaced from outside, so it is called and inlined as in a program.
set_target_properties(onnx_schema irlens_core irlens_report irlens_api PROPERTIES
  POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)

file(GLOB api_sources CONFIGURE_DEPENDS library/*.c)
add_library(irlens_library SHARED ${api_sources})
add_library(irlens::irlens ALIAS irlens_library)
target_compile_definitions(irlens_library PRIVATE IRLENS_VERSION="${PROJECT_VERSION}")
target_include_directories(irlens_library INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}>)
target_link_libraries(irlens_library PRIVATE irlens_api Threads::Threads)

set(exports ${CMAKE_CURRENT_SOURCE_DIR}/irlens.map)
# It is never unloaded, as its idle threads wait in its code.
target_link_options(irlens_library PRIVATE
  LINKER:--version-script=${exports} LINKER:--as-needed LINKER:-z,nodelete)
set_target_properties(irlens_library PROPERTIES
  OUTPUT_NAME irlens EXPORT_NAME irlens LINK_DEPENDS ${exports}
  VERSION 1.1.0 SOVERSION 1) # of the interface, which only ever grows
