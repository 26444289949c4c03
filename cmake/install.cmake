# What `cmake --install` gives. `--component program` or `--component library` gives one half.
include(GNUInstallDirs)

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
