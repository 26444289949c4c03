add_library(mishaps MODULE mishaps.c)
target_compile_options(mishaps PRIVATE ${IRLENS_WARNINGS})
target_link_libraries(mishaps PRIVATE ${CMAKE_DL_LIBS})
