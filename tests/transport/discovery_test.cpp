// Addresses, keys and rendezvous files.
#include <gtest/gtest.h>

#include "tests/support/temporary_directory.h"
#include "trace/errors.h"
#include "transport/job.h"
#include "transport/rendezvous.h"

namespace dprof::transport {
namespace {

namespace fs = std::filesystem;

TEST(Address, ParsesHostsPortsAndLists) {
  EXPECT_EQ(parse_address("node7", "-a"), (Address{"node7", kDefaultPort}));
  EXPECT_EQ(parse_address("[::1]:80", "-a").text(), "[::1]:80");
  EXPECT_EQ(parse_addresses("a:1,b:2", "-a"), (std::vector<Address>{{"a", 1}, {"b", 2}}));
  for (const char* text : {"", ":1", "a:", "a:65536", "a:-1", "a;b:1", "[::1", "a:1,", "*:1"}) {
    EXPECT_THROW(parse_addresses(text, "-a"), UsageError) << text;
  }
}

TEST(Address, NumberedHostsAreDealtOutInTurn) {
  EXPECT_EQ(shard_of("gpu-08", 3), 2U);
  EXPECT_EQ(shard_of("gpu-09.cluster2", 3), 0U);
  EXPECT_LT(shard_of("login", 3), 3U);
}

TEST(Key, IsCreatedOnceForItsOwnerAlone) {
  const test::TemporaryDirectory folder;
  const fs::path file = folder.path() / "new" / "key";
  EXPECT_THROW(load_key(file), InputError);
  const Key key = load_or_create_key(file).key;
  EXPECT_EQ(load_or_create_key(file).key.text(), key.text());
  EXPECT_EQ(fs::status(file).permissions(), fs::perms::owner_read | fs::perms::owner_write);
  fs::permissions(file, fs::perms::group_read, fs::perm_options::add);
  EXPECT_THROW(load_key(file), InputError);
}

TEST(Key, OnlyTheWholeKeyParses) {
  const std::string digits = Key::random().text();
  EXPECT_EQ(Key::parse(" " + digits + "\r\n").value_or(Key{}).text(), digits);
  EXPECT_FALSE(Key::parse(digits.substr(2)).has_value());
  EXPECT_FALSE(Key::parse(digits + "00").has_value());
}

TEST(Job, ANameCannotLeaveItsFolder) {
  EXPECT_EQ(safe_file_name("../../etc/x"), "_._.._etc_x");
  EXPECT_EQ(safe_file_name("-rf \n"), "_rf__");
  EXPECT_EQ(safe_file_name(""), "job");
}

TEST(Rendezvous, IsFoundByJobOrByRunUntilItIsWithdrawn) {
  const test::TemporaryDirectory folder;
  const fs::path run = folder.path() / "odd\nname";
  fs::create_directory(run);
  const Rendezvous published{run, {{"10.0.0.1", 1}, {"::1", 2}}, Key::random()};
  {
    const RendezvousFile file(folder.path(), make_job_id("a"), published);
    EXPECT_TRUE(find_rendezvous(folder.path(), make_job_id("b")).empty());
    EXPECT_EQ(find_rendezvous(folder.path(), make_job_id("a")).at(0).run_directory, run);
    EXPECT_EQ(find_rendezvous(run / "").at(0).addresses, published.addresses);
    EXPECT_TRUE(fs::is_empty(run));
  }
  EXPECT_TRUE(find_rendezvous(run).empty());
}

TEST(Rendezvous, AFileThatOthersCouldHaveWrittenIsIgnored) {
  const test::TemporaryDirectory folder;
  const RendezvousFile file(folder.path(), make_job_id("a"), {"/run", {{"h", 1}}, Key::random()});
  fs::permissions(fs::directory_iterator(folder.path())->path(), fs::perms::others_write,
                  fs::perm_options::add);
  EXPECT_TRUE(find_rendezvous(folder.path(), make_job_id("a")).empty());
}

}  // namespace
}  // namespace dprof::transport
