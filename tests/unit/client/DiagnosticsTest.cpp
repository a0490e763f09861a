#include "client/cli/Diagnostics.h"

#include <google/protobuf/text_format.h>
#include <gtest/gtest.h>

namespace kiln {
namespace {

std::string format(const std::string &responseText, bool color = false) {
  v1::CompileResponse response;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(responseText, &response));
  return formatDiagnostics(response, color);
}

TEST(Diagnostics, HasPlaceExcerptCaretAndNotes) {
  EXPECT_EQ(format(R"(diagnostics {
              severity: SEVERITY_ERROR message: "bad"
              location { file: "a.mlir" line: 3 column: 7 excerpt: "\t\"é\" %x" excerpt_offset: 6 }
              notes { message: "from here" location { file: "model.py" line: 9 } }
              notes { message: "try this" } })"),
            "a.mlir:3:7: error: bad\n"
            "\t\"é\" %x\n"
            "\t    ^\n"
            "model.py:9: note: from here\n"
            "note: try this\n");
}

TEST(Diagnostics, OneAboutTheWholeModuleHasOnlyTheFile) {
  EXPECT_EQ(format(R"(diagnostics { severity: SEVERITY_WARNING message: "hm" location { file: "a.mlir" } })"),
            "a.mlir: warning: hm\n");
}

TEST(Diagnostics, SharedOnesAppearOnceAndOthersNameTheirTargets) {
  EXPECT_EQ(format(R"(results { target: "sm_80" diagnostics { message: "all" } diagnostics { message: "some" } }
                      results { target: "sm_90" diagnostics { message: "some" } diagnostics { message: "all" } }
                      results { target: "gfx942" diagnostics { message: "all" } diagnostics { message: "all" } }
                      bundles { target: "sm_80,sm_90" diagnostics { message: "joining" } })"),
            "error: all\n"
            "error: some [sm_80, sm_90]\n"
            "error: joining [bundle of sm_80,sm_90]\n");
}

TEST(Diagnostics, NoPartReachesTheTerminalUnescaped) {
  EXPECT_EQ(format(R"(diagnostics {
              message: "a\nb" location { file: "\033f" line: 1 column: 2 excerpt: "\007x" excerpt_offset: 1 } })"),
            "\\x1bf:1:2: error: a\\x0ab\n"
            "\\x07x\n"
            "    ^\n");
}

TEST(Diagnostics, OffsetPastTheExcerptPointsAtItsEnd) {
  EXPECT_EQ(format(R"(diagnostics { message: "m" location { line: 1 column: 9 excerpt: "ab" excerpt_offset: 99 } })"),
            "error: m\nab\n  ^\n");
}

TEST(Diagnostics, ColorMarksTheSeverity) {
  EXPECT_EQ(format(R"(diagnostics { message: "m" })", /*color=*/true), "\x1b[1;31merror:\x1b[0m m\n");
}

} // namespace
} // namespace kiln
