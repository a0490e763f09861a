#pragma once

#include "client/ClientOptions.h"

#include <string>

namespace kiln {

class Command;

/// The flags that say where the servers are and how to get in. They may come before or after a command's name.
class ConnectionFlags {
public:
  /// This object must stay where it is until `command` has been parsed.
  void addTo(Command &command);

  /// The environment's options, with those that were given in their place.
  ClientOptions makeOptions() const;

private:
  std::string server;
  std::string retryTime;
  AccessOptions access;
};

} // namespace kiln
