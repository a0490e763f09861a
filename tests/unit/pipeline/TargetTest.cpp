#include "pipeline/target/Target.h"

#include <gmock/gmock.h>

namespace kiln {
namespace {

using testing::HasSubstr;

std::string getError(std::string_view name) { return std::string(Target::parse(name).status().message()); }

TEST(Target, EveryNameReadsBackAsItself) {
  for (const Target &target : Target::getAll())
    EXPECT_EQ(Target::parse(target.getName())->getName(), target.getName());
}

TEST(Target, HasOneSpelling) {
  EXPECT_EQ(Target::parse(" SM_90A\r")->getName(), "sm_90a");
  EXPECT_EQ(Target::parse("gfx942:xnack-:sramecc+:xnack-")->getName(), "gfx942:sramecc+:xnack-");
}

TEST(Target, PtxIsForTheSameChip) {
  EXPECT_TRUE(Target::parse("compute_90")->isVirtual());
  EXPECT_EQ(Target::parse("compute_90")->getChip().name, "sm_90");
}

TEST(Target, MisspeltNameGetsTheNearest) {
  EXPECT_THAT(getError("gfx-942"), HasSubstr("did you mean 'gfx942'?"));
  EXPECT_THAT(getError("gfx942:xnack"), HasSubstr("did you mean 'xnack+'?"));
}

TEST(Target, FeaturesMustFitTheChipAndEachOther) {
  EXPECT_THAT(getError("gfx1100:xnack+"), HasSubstr("gfx1100 has no feature 'xnack+'"));
  EXPECT_THAT(getError("gfx942:xnack+:xnack-"), HasSubstr("both on and off"));
}

TEST(Target, LongNameIsCutShortInTheError) { EXPECT_LT(getError(std::string(100'000, 'x')).size(), 200U); }

} // namespace
} // namespace kiln
