#include "client/cli/Text.h"

#include <gtest/gtest.h>

namespace kiln {
namespace {

TEST(Text, ControlCharactersAreSpeltOut) {
  EXPECT_EQ(escapeText("a\x1b[2Jb\r\n\x7f"), R"(a\x1b[2Jb\x0d\x0a\x7f)");
  EXPECT_EQ(escapeText("\u009b"), R"(\u009b)");
}

TEST(Text, ChangeOfDirectionIsSpeltOut) {
  const std::string rightToLeftOverride = {'\xe2', '\x80', '\xae'};
  EXPECT_EQ(escapeText(rightToLeftOverride), R"(\u202e)");
}

TEST(Text, TabsAndOtherScriptsAreKept) { EXPECT_EQ(escapeText("\tgröße 核 😀"), "\tgröße 核 😀"); }

TEST(Text, EachKindOfInvalidUtf8IsSpeltOut) {
  EXPECT_EQ(escapeInvalidUtf8("\xff"), R"(\xff)");
  EXPECT_EQ(escapeInvalidUtf8("\x80"), R"(\x80)") << "a lone continuation";
  EXPECT_EQ(escapeInvalidUtf8("\xe6\xa0"), R"(\xe6\xa0)") << "cut short";
  EXPECT_EQ(escapeInvalidUtf8("\xc3("), R"(\xc3()") << "not continued";
  EXPECT_EQ(escapeInvalidUtf8("\xc0\xaf"), R"(\xc0\xaf)") << "overlong";
  EXPECT_EQ(escapeInvalidUtf8("\xed\xa0\x80"), R"(\xed\xa0\x80)") << "a surrogate";
  EXPECT_EQ(escapeInvalidUtf8("\xf4\x90\x80\x80"), R"(\xf4\x90\x80\x80)") << "past the last code";
  EXPECT_EQ(escapeInvalidUtf8("é\n"), "é\n");
}

TEST(Text, BlanksReachAsFarAsTheText) {
  EXPECT_EQ(getBlanksUnder("\ta\tb"), "\t \t ");
  EXPECT_EQ(getBlanksUnder("é"), " ");
  EXPECT_EQ(getBlanksUnder("e\u0301"), " ");
  EXPECT_EQ(getBlanksUnder("核"), "  ");
  EXPECT_EQ(getBlanksUnder("\x1b"), "    ");
}

TEST(Text, FittingNeverSplitsACharacter) {
  EXPECT_EQ(fitToWidth("a核b", 2), "a");
  EXPECT_EQ(fitToWidth("a核b", 3), "a核");
  EXPECT_EQ(fitToWidth("a\tb", 9), "a b");
}

TEST(Text, TableAlignsColumnsAndHasNoTrailingSpace) {
  EXPECT_EQ(formatTable({{"核", "one", ""}, {"long", "2", "x"}}), "核    one\nlong  2    x\n");
}

} // namespace
} // namespace kiln
