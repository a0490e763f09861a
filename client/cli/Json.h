/// Messages in protobuf's JSON form. Empty lists, zeros and `false` are printed, so that a reader needs no defaults.
#pragma once

#include "kiln/v1/compiler_service.pb.h"

#include <string>

namespace kiln {

/// One line, with its newline.
std::string formatJsonLine(const google::protobuf::Message &message);

/// Gives `line`, which is from this file, a new first field. `name` needs no escapes.
std::string prependField(const std::string &name, const std::string &text, const std::string &line);

/// One line, with the name of the server that sent it as a first field, `server`.
std::string formatReply(const google::protobuf::Message &message, const std::string &server);

/// One line, without the artifacts' contents.
std::string formatResponse(v1::CompileResponse response);

/// Indented.
std::string formatJsonFile(const google::protobuf::Message &message);

/// Indented, and without whatever differs between two answers for one key.
std::string formatManifest(v1::Manifest manifest);

} // namespace kiln
