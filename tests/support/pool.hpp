// Pool for tests, which link to its compiled instances.
#pragma once

#include "tools/common/pool.hpp"
