# Stand-ins for NVIDIA's libraries, found through LD_LIBRARY_PATH. They are never installed.
add_library(fake_cuda SHARED calls.c device.c kernels.c memory.c streams.c)
target_include_directories(fake_cuda PUBLIC ${PROJECT_SOURCE_DIR})
target_compile_options(fake_cuda PUBLIC ${IRLENS_WARNINGS} PRIVATE -O2)
target_link_libraries(fake_cuda PUBLIC cuda_headers PRIVATE m)
set_target_properties(fake_cuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1)

file(STRINGS ${CUDA_HEADERS}/cublas_api.h blas_major REGEX "define CUBLAS_VER_MAJOR")
string(REGEX MATCH "[0-9]+" blas_major ${blas_major})
include(${PROJECT_SOURCE_DIR}/third_party/openblas.cmake)
add_library(fake_cublas SHARED cublas.c)
target_link_libraries(fake_cublas PRIVATE fake_cuda PkgConfig::OPENBLAS)
set_target_properties(fake_cublas PROPERTIES OUTPUT_NAME cublas SOVERSION ${blas_major})

add_executable(misuse misuse.c)
target_link_libraries(misuse PRIVATE fake_cublas fake_cuda m)

add_executable(host_products host_products.c)
target_link_libraries(host_products PRIVATE irlens_core)
