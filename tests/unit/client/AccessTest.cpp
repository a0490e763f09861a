#include "client/Client.h"
#include "tests/unit/client/ScriptedServer.h"
#include "tests/unit/client/TemporaryFolder.h"

#include <absl/time/clock.h>
#include <gmock/gmock.h>
#include <openssl/pem.h>

#include <fstream>

namespace kiln {
namespace {

using testing::HasSubstr;

class TokenTest : public testing::Test {
protected:
  std::string getHeader(Client &client) {
    EXPECT_EQ(client.compile({}).status(), absl::OkStatus());
    return server.getCalls().at(calls++).authorization;
  }

  TemporaryFolder folder;
  std::string file = folder.path + "/token";
  ScriptedServer server;
  size_t calls = 0;
};

TEST_F(TokenTest, FileIsTrimmedWinsAndMayBeRotated) {
  std::ofstream(file) << "\xef\xbb\xbfone\r\n";
  auto client = Client::create({.server = server.address, .access = {.tokenFile = file, .token = "other"}}).value();
  EXPECT_EQ(getHeader(*client), "Bearer one");
  for (const char *unfinished : {"", "t w"}) {
    std::ofstream(file) << unfinished;
    EXPECT_EQ(getHeader(*client), "Bearer one");
  }
  std::ofstream(file) << "two";
  EXPECT_EQ(getHeader(*client), "Bearer two");
}

TEST_F(TokenTest, OneThatCannotBeAHeaderIsRefusedUnquoted) {
  for (const std::string &rest : std::vector<std::string>{"\nx: y", " x", "\xc3\xa9", {'\0'}, std::string(5000, 'x')}) {
    absl::Status status = Client::create({.server = server.address, .access = {.token = "secret" + rest}}).status();
    EXPECT_TRUE(absl::IsInvalidArgument(status));
    EXPECT_THAT(status.ToString(), testing::Not(HasSubstr("secret")));
  }
}

TEST_F(TokenTest, GoesUnencryptedBeyondLoopbackOnlyIfAllowed) {
  // Linux connects this address to 127.0.0.1, but the client does not count it as loopback.
  ClientOptions options{.server = "0.0.0.0:" + std::to_string(server.port), .access = {.token = "secret"}};
  EXPECT_THAT(Client::create(options).value()->compile({}).status().ToString(), HasSubstr("unencrypted"));
  EXPECT_THAT(server.getCalls(), testing::IsEmpty());
  options.access.allowPlaintextToken = true;
  EXPECT_EQ(getHeader(*Client::create(options).value()), "Bearer secret");
}

/// A certificate for `kiln.test` that has signed itself, and its key, in PEM form.
std::string makeIdentity() {
  std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)> key(EVP_EC_gen("P-256"), EVP_PKEY_free);
  std::unique_ptr<X509, decltype(&X509_free)> certificate(X509_new(), X509_free);
  X509_NAME *name = X509_get_subject_name(certificate.get());
  X509_NAME_add_entry_by_txt(name, "CN", MBSTRING_ASC, reinterpret_cast<const unsigned char *>("kiln.test"), -1, -1, 0);
  X509_set_issuer_name(certificate.get(), name);
  X509_gmtime_adj(X509_getm_notBefore(certificate.get()), -3600);
  X509_gmtime_adj(X509_getm_notAfter(certificate.get()), 3600);
  X509_set_pubkey(certificate.get(), key.get());
  X509_sign(certificate.get(), key.get(), EVP_sha256());
  std::unique_ptr<BIO, decltype(&BIO_free)> output(BIO_new(BIO_s_mem()), BIO_free);
  PEM_write_bio_X509(output.get(), certificate.get());
  PEM_write_bio_PrivateKey(output.get(), key.get(), nullptr, nullptr, 0, nullptr, nullptr);
  char *text = nullptr;
  const auto size = static_cast<size_t>(BIO_get_mem_data(output.get(), &text));
  return {text, size};
}

TEST(Certificates, MayBeRotatedUnderOneClient) {
  const std::string trusted = makeIdentity(), other = makeIdentity();
  grpc::SslServerCredentialsOptions tls(GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  tls.pem_root_certs = trusted;
  tls.pem_key_cert_pairs = {{trusted, trusted}};
  ScriptedServer server("127.0.0.1:0", grpc::SslServerCredentials(tls));

  TemporaryFolder folder;
  const AccessOptions access{
      .caCert = folder.path + "/ca", .clientCert = folder.path + "/own", .serverName = "kiln.test"};
  std::ofstream(access.caCert) << other;
  std::ofstream(access.clientCert) << other;
  auto client = Client::create({.server = server.address, .access = access, .retryTime = absl::ZeroDuration()}).value();
  EXPECT_THAT(client->compile({}).status().ToString(), HasSubstr("TLS handshake"));
  std::ofstream(access.caCert) << trusted;
  EXPECT_FALSE(client->compile({}).ok());
  std::ofstream(access.clientCert) << trusted;
  EXPECT_EQ(client->compile({}).status(), absl::OkStatus());
  std::ofstream(access.clientCert) << trusted.substr(0, trusted.size() / 2);
  EXPECT_EQ(client->compile({}).status(), absl::OkStatus());
}

TEST(Mismatch, EndsACallAtOnceOnlyIfNoServerHasEverAnswered) {
  TemporaryFolder folder;
  const ClientOptions options{.server = "unix:" + folder.path + "/socket", .retryTime = absl::InfiniteDuration()};
  std::optional<ScriptedServer> server(options.server);
  auto client = Client::create(options).value();
  EXPECT_EQ(client->compile({}).status(), absl::OkStatus());

  // To a client without TLS, this one closes each connection, as a proxy does that has no server.
  const std::string identity = makeIdentity();
  grpc::SslServerCredentialsOptions tls;
  tls.pem_key_cert_pairs = {{identity, identity}};
  server.emplace(options.server, grpc::SslServerCredentials(tls));
  EXPECT_THAT(Client::create(options).value()->compile({}).status().ToString(), HasSubstr("closed the connection"));
  // This call finds the old connection lost, which is always a reason to try again.
  EXPECT_FALSE(client->compile({}, {.deadline = absl::Now() + absl::Milliseconds(200)}).ok());
  auto comeBack = [&](const Wait &) { server.emplace(options.server); };
  EXPECT_EQ(client->compile({}, {.onWait = comeBack}).status(), absl::OkStatus());
}

} // namespace
} // namespace kiln
