# find_package(irlens) gives the target irlens::irlens.
include("${CMAKE_CURRENT_LIST_DIR}/irlens-targets.cmake")
