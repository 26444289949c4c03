include(${PROJECT_SOURCE_DIR}/third_party/check.cmake)

file(GLOB test_sources CONFIGURE_DEPENDS *.c)
add_executable(unit_tests ${test_sources})
target_link_libraries(unit_tests PRIVATE irlens_core irlens::irlens PkgConfig::CHECK)
add_test(NAME unit_tests COMMAND unit_tests)
