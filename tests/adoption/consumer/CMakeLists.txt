cmake_minimum_required(VERSION 3.16)
project(consumer LANGUAGES CXX)

if(WINOPOOL_SOURCE)
  add_subdirectory("${WINOPOOL_SOURCE}" winopool)
else()
  find_package(winopool ${WINOPOOL_VERSION} REQUIRED)
endif()

add_executable(consumer main.cpp)
target_link_libraries(consumer PRIVATE winopool::winopool)
