# What `cmake --install` gives. `--component program` or `--component library` gives one half.
include(GNUInstallDirs)

# The program

install(TARGETS irlens COMPONENT program)

# The library
