#include "server/service/Plan.h"

#include "tests/unit/server/SchedulerFixture.h"

#include <google/protobuf/text_format.h>

namespace kiln {
namespace {

using testing::HasSubstr;

v1::CompileRequest parseRequest(const std::string &text) {
  v1::CompileRequest request;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &request));
  return request;
}

std::string getRefusal(const v1::CompileRequest &request) {
  absl::Status status = resolveRequest(request).status();
  EXPECT_TRUE(absl::IsInvalidArgument(status)) << status;
  return getMessage(status);
}

TEST(Request, WrongValuesAreNamed) {
  EXPECT_THAT(getRefusal(parseRequest("targets: 'gfx924'")), HasSubstr("did you mean 'gfx942'"));
  EXPECT_THAT(getRefusal(parseRequest("kinds: 77")), HasSubstr("kind 77"));
  EXPECT_THAT(getRefusal(parseRequest("kinds: ARTIFACT_KIND_UNSPECIFIED")), HasSubstr("kind 0"));
  EXPECT_THAT(getRefusal(parseRequest("options { opt_level: 4 }")), HasSubstr("highest is 3"));
  EXPECT_THAT(getRefusal(parseRequest("targets: 'gfx942' kinds: ARTIFACT_KIND_FATBIN")), HasSubstr("NVIDIA"));
  EXPECT_THAT(getRefusal(parseRequest("file_name: '" + std::string(4097, 'x') + "'")), HasSubstr("file name"));
}

TEST(Request, FieldsFromANewerClientAreRefused) {
  v1::CompileRequest request;
  v1::Options::GetReflection()->MutableUnknownFields(request.mutable_options())->AddVarint(901, 1);
  EXPECT_THAT(getRefusal(request), HasSubstr("unknown option number 901"));
  request.clear_options();
  v1::CompileRequest::GetReflection()->MutableUnknownFields(&request)->AddVarint(902, 1);
  EXPECT_THAT(getRefusal(request), HasSubstr("unknown request field number 902"));
}

class PlanTest : public SchedulerFixture {
protected:
  PlanTest() { start(2); }

  v1::CompileResponse compile(const std::string &script, const std::string &request) {
    return take(compileModule(*scheduler, take(resolveRequest(parseRequest(request))), script, {}));
  }
};

TEST_F(PlanTest, EachDistinctTargetGetsAResultInOrder) {
  v1::CompileResponse response = compile("print-target", "targets: ['SM_90', 'gfx942', 'sm_90']");
  ASSERT_EQ(response.results_size(), 2);
  EXPECT_EQ(response.outcome(), v1::OUTCOME_SUCCEEDED);
  EXPECT_EQ(response.results(0).target(), "sm_90");
  EXPECT_EQ(response.results(0).artifacts(0).data(), "sm_90");
  EXPECT_EQ(response.results(1).artifacts(0).data(), "gfx942");
  EXPECT_NE(response.results(0).key(), response.results(1).key());
}

TEST_F(PlanTest, TargetsAreCachedApartWhateverTheSpellingOfTheRequest) {
  compile("", "targets: 'sm_90' kinds: [ARTIFACT_KIND_ASM, ARTIFACT_KIND_BINARY, ARTIFACT_KIND_ASM]");
  v1::CompileResponse response =
      compile("", "targets: ['sm_80', 'SM_90'] kinds: [ARTIFACT_KIND_BINARY, ARTIFACT_KIND_ASM] file_name: 'other'");
  EXPECT_EQ(response.results(0).source(), v1::SOURCE_COMPILED);
  EXPECT_EQ(response.results(1).source(), v1::SOURCE_MEMORY);
}

TEST_F(PlanTest, CachedDiagnosticsCarryEachCallersFileName) {
  compile("refuse", "targets: 'sm_90' file_name: 'first.mlir'");
  v1::Result result = compile("refuse", "targets: 'sm_90' file_name: 'second.mlir'").results(0);
  EXPECT_EQ(result.source(), v1::SOURCE_MEMORY);
  EXPECT_EQ(result.diagnostics(0).location().file(), "second.mlir");
  EXPECT_EQ(result.diagnostics(0).notes(0).location().file(), "second.mlir");
  EXPECT_EQ(result.diagnostics(0).notes(1).location().file(), "model.py");
  EXPECT_EQ(compile("segfault", "targets: 'sm_90'").results(0).diagnostics(0).location().file(), "<module>");
}

TEST_F(PlanTest, ModulesOwnTargetsApplyWhenNoneIsNamed) {
  v1::CompileResponse response = compile("module-target gfx942\nmodule-target sm_80\nprint-target", "");
  ASSERT_EQ(response.results_size(), 2);
  EXPECT_EQ(response.results(0).artifacts(0).data(), "gfx942 own");
  EXPECT_EQ(response.results(1).target(), "sm_80");
}

TEST_F(PlanTest, FailedInspectionIsTheWholeAnswer) {
  v1::CompileResponse response = compile("refuse", "file_name: 'a.mlir'");
  EXPECT_EQ(response.outcome(), v1::OUTCOME_REFUSED);
  EXPECT_EQ(response.results_size(), 0);
  EXPECT_EQ(response.diagnostics(0).location().file(), "a.mlir");
  EXPECT_EQ(compile("segfault", "").outcome(), v1::OUTCOME_CRASHED);
  EXPECT_THAT(compile("module-target gfx942", "kinds: ARTIFACT_KIND_FATBIN").diagnostics(0).message(),
              HasSubstr("NVIDIA"));
}

TEST_F(PlanTest, FatbinJoinsTheNvidiaBinariesAndOnlyItIsReturned) {
  std::string request = "targets: ['sm_90', 'gfx942', 'compute_80'] kinds: ARTIFACT_KIND_FATBIN";
  v1::CompileResponse response = compile("print-target", request);
  ASSERT_EQ(response.bundles_size(), 1);
  EXPECT_EQ(response.bundles(0).target(), "sm_90,compute_80");
  EXPECT_EQ(response.bundles(0).artifacts(0).data(), "[sm_90][compute_80]");
  for (const v1::Result &result : response.results())
    EXPECT_EQ(result.artifacts_size(), 0);

  EXPECT_EQ(compile("print-target", request).bundles(0).source(), v1::SOURCE_MEMORY);
  EXPECT_EQ(compile("print other", request).bundles(0).artifacts(0).data(), "[other][other]");
  v1::Result plain = compile("print-target", "targets: 'sm_90'").results(0);
  EXPECT_EQ(plain.source(), v1::SOURCE_MEMORY);
  EXPECT_EQ(plain.artifacts_size(), 1);
}

TEST_F(PlanTest, FailedTargetCostsOnlyItselfAndItsBundle) {
  std::string request = "targets: ['sm_80', 'sm_90', 'gfx942'] kinds: [ARTIFACT_KIND_BINARY, ARTIFACT_KIND_FATBIN]";
  v1::CompileResponse response = compile("refuse sm_80", request);
  EXPECT_EQ(response.outcome(), v1::OUTCOME_REFUSED);
  EXPECT_EQ(response.results(1).artifacts_size(), 1);
  EXPECT_EQ(response.bundles_size(), 0);
  EXPECT_EQ(compile("refuse gfx942", request).bundles_size(), 1);
}

} // namespace
} // namespace kiln
