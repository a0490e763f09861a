#include "server/access/TokenFile.h"

#include "tests/unit/server/Fixtures.h"

namespace kiln {
namespace {

using testing::HasSubstr;

class TokenFileTest : public FolderTest {
protected:
  absl::StatusOr<std::unique_ptr<TokenFile>> open(const std::string &text) {
    writeFile(folder / "tokens", text);
    return TokenFile::open(folder / "tokens");
  }
};

TEST_F(TokenFileTest, FileIsReadAsUsersSaveIt) {
  auto tokens = take(open("\xEF\xBB\xBFtenant=ml token=0123456789abcdef\r\n\r\n# night shift\r\n"
                          "admin\ttoken=base64+token/with==  tenant=ops # until May"));
  EXPECT_EQ(tokens->find("0123456789abcdef"), Identity{.tenant = "ml"});
  EXPECT_EQ(tokens->find("base64+token/with=="), (Identity{.tenant = "ops", .isAdmin = true}));
  for (const char *wrong : {"", "0123456789abcde", "0123456789ABCDEF", "ml"})
    EXPECT_EQ(tokens->find(wrong), std::nullopt);
}

TEST_F(TokenFileTest, WrongLineIsNamedAndNeverQuoted) {
  const std::pair<const char *, const char *> cases[] = {
      {"secretsecretsecret ml", "tokens:1: expected `tenant=NAME token=SECRET`"},
      {"\ntoken=secretsecretsecret", "tokens:2: `tenant=` needs"},
      {"tenant=a/b token=secretsecretsecret", "`tenant=` needs"},
      {"tenant=ml token=secretsecretsec", "`token=` needs 16"},
      {"tenant=ml token=\"secretsecretsecret\"", "without quotes"},
      {"tenant=ml token=secretsecretsecret root", "expected"},
      {"tenant=a token=secretsecretsecret\ntenant=b token=secretsecretsecret", "tokens:2: an earlier line"},
      {"# secret", "holds no token"},
  };
  for (auto [text, cause] : cases)
    EXPECT_THAT(getMessage(open(text).status()), testing::AllOf(HasSubstr(cause), testing::Not(HasSubstr("secret"))));
}

} // namespace
} // namespace kiln
