// Conv for tests, which link to its compiled instances.
#pragma once

#include "tools/common/conv.hpp"
