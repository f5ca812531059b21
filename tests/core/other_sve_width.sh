#!/usr/bin/env bash
# Runs PROGRAM, which was built for SVE at BITS, under QEMU at twice that. It must stop and say why.
set -u
program=$1 bits=$2
other=$((2 * bits))

# shellcheck disable=SC2086  # Meson gives the emulator's command as one string.
message=$($MESON_EXE_WRAPPER -cpu "max,sve-default-vector-length=$((other / 8))" "$program" 2>&1)
status=$?
echo "exit status $status: $message"
[[ $status == 1 && $message == "winopool: built for $bits-bit SVE, but this processor has $other-bit SVE"* ]]
