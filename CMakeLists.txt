# For add_subdirectory and FetchContent. It builds nothing: tests, examples and the package are Meson's.
cmake_minimum_required(VERSION 3.16)
project(winopool LANGUAGES CXX)

# A parent project may bring its own copies. The headers check the versions.
if(NOT TARGET Eigen3::Eigen)
  find_package(Eigen3 REQUIRED NO_MODULE)
endif()
if(NOT TARGET xsimd)
  find_package(xsimd REQUIRED)
endif()

add_library(winopool INTERFACE)
add_library(winopool::winopool ALIAS winopool)
target_include_directories(winopool SYSTEM INTERFACE "${CMAKE_CURRENT_SOURCE_DIR}/include")
target_compile_features(winopool INTERFACE cxx_std_20)
target_link_libraries(winopool INTERFACE Eigen3::Eigen xsimd)

# The parent's binaries contain winopool, so its licence goes with them.
install(FILES LICENSE DESTINATION share/licenses/winopool)
