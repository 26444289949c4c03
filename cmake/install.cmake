# What `cmake --install` gives. `--component program` or `--component library` gives one half.
include(GNUInstallDirs)

# Installed or not, both load the libraries that they were linked with. To a search path that had
# to change on installing, CMake would add an empty entry, which means the working folder.
set_target_properties(irlens irlens_library PROPERTIES
  INSTALL_RPATH_USE_LINK_PATH ON BUILD_WITH_INSTALL_RPATH ON)

# The program

install(TARGETS irlens COMPONENT program)
install(FILES ${manual}/irlens.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1 COMPONENT program)
install(FILES ${manual}/irlens.bash RENAME irlens COMPONENT program
  DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
install(FILES ${manual}/irlens.zsh RENAME _irlens COMPONENT program
  DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/site-functions)
install(FILES ${manual}/irlens.fish COMPONENT program
  DESTINATION ${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d)

# The library

install(TARGETS irlens_library EXPORT irlens COMPONENT library
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES api/irlens.h TYPE INCLUDE COMPONENT library)

# Both package files find the rest from where they lie, so the prefix may be chosen late, or moved.
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/irlens)
install(EXPORT irlens NAMESPACE irlens:: FILE irlens-targets.cmake DESTINATION ${package_folder}
  COMPONENT library)
include(CMakePackageConfigHelpers)
write_basic_package_version_file(irlens-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/irlens-config.cmake ${PROJECT_BINARY_DIR}/irlens-config-version.cmake
  DESTINATION ${package_folder} COMPONENT library)

file(RELATIVE_PATH pc_to_headers
  ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/irlens.pc.in irlens.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/irlens.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig
  COMPONENT library)
