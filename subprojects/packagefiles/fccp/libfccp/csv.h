// The name under which Debian installs the header.
#include "../csv.h"
