// Refuses compilers and targets that cannot build the library. Every header reaches this before its own code.
#pragma once

#if !(defined(__GNUC__) || defined(__clang__)) || !(defined(__x86_64__) || defined(__aarch64__)) || \
    __SIZEOF_POINTER__ != 8
#error "winopool needs GCC or Clang (on Windows too, not MSVC), and a 64-bit target: x86-64 or AArch64"
// GCC and Clang carry on after #error, and would bury it. Only a missing file stops them.
#include "winopool stops here: see the error above"
#endif
