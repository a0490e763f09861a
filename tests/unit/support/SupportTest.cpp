#include "support/ByteSize.h"
#include "support/Sha256.h"
#include "support/Spelling.h"

#include <gtest/gtest.h>

namespace kiln {
namespace {

TEST(Sha256, MatchesTheStandardsExample) {
  EXPECT_EQ(toHex(sha256("abc")), "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
}

TEST(Spelling, FindsTheNearestNameInAnyCase) {
  const std::string names[] = {"binary", "fatbin", "asm"};
  EXPECT_EQ(findNearest("BINRY", names), "binary");
  EXPECT_EQ(suggestNearest("fatbni", names), "; did you mean 'fatbin'?");
}

TEST(Spelling, SuggestsNothingFarAway) {
  const std::string names[] = {"binary", "fatbin", "asm"};
  EXPECT_EQ(findNearest("quicksort", names), std::nullopt);
}

TEST(ByteSize, ReadsBothKindsOfUnit) {
  EXPECT_EQ(*parseByteSize("4096"), 4096U);
  EXPECT_EQ(*parseByteSize("1.5 MB"), 1'500'000U);
  EXPECT_EQ(*parseByteSize("10gib"), uint64_t{10} << 30);
}

TEST(ByteSize, RefusesWhatIsNoSize) {
  for (const char *text : {"", "-1", "GiB", "1 parsec", "99999999999TiB", "nan"})
    EXPECT_FALSE(parseByteSize(text).ok()) << text;
}

TEST(ByteSize, PrintsAtMostOneDecimal) {
  EXPECT_EQ(formatByteSize(512), "512 B");
  EXPECT_EQ(formatByteSize(1536), "1.5 KiB");
  EXPECT_EQ(formatByteSize(uint64_t{10} << 30), "10 GiB");
}

} // namespace
} // namespace kiln
