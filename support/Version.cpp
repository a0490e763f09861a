#include "support/Version.h"

namespace kiln {

std::string getVersion() { return KILN_VERSION; }

} // namespace kiln
