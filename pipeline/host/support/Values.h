#pragma once

#include "pipeline/host/support/Frame.h"

/// Holds the arguments, and the result buffers that the caller offers, to the entry's signature.
void kilnCheckValues(Frame *frame);
