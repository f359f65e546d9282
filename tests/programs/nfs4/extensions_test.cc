// What minor version 2 adds: holes, copies (RFC 7862) and extended attributes (RFC 8276).
#include <fcntl.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/xattr.h>

#include "base/fd.h"
#include "tests/programs/nfs4/served.h"

namespace rdmarpc::nfs4::test {
namespace {

// No file system has larger blocks.
constexpr uint64_t block = 64 << 10;

Request between(const Handle& from, const Handle& to) { return at(from).add(op::savefh).putfh(to); }

}  // namespace

BOOST_FIXTURE_TEST_SUITE(extensions, Served)

BOOST_AUTO_TEST_CASE(seek_finds_the_hole_that_deallocate_makes) {
  Nfs4& nfs = client();
  for (const std::string& path : both()) {
    BOOST_TEST_INFO_SCOPE(path);
    const Handle file = nfs.create(nfs.find(path), "f", std::string(3 * block, 'x'));
    const auto seek = [&](uint64_t offset, Content what) {
      return nfs.call(at(file).add(op::seek, {{}, offset, what}));
    };
    nfs.run(at(file).add(op::deallocate, {{}, block - 1, block + 2}));
    BOOST_TEST(nfs.read({file}, block - 2, 3) == std::string("x\0\0", 3));
    BOOST_TEST(nfs.read({file}, 2 * block, 2) == std::string("\0x", 2));
    const SeekResults hole = seek(0, Content::hole)(op::seek);
    BOOST_TEST((hole.offset == block && !hole.eof));
    BOOST_TEST(seek(block, Content::data)(op::seek).offset == 2 * block);
    const SeekResults end = seek(2 * block, Content::hole)(op::seek);
    BOOST_TEST((end.offset == 3 * block && end.eof));
    BOOST_TEST(seek(3 * block + 1, Content::data).status == Stat::nxio);
    BOOST_TEST(seek(0, Content{2}).status == Stat::union_notsupp);
    nfs.run(at(file).add(op::deallocate, {{}, 2 * block, 9 * block}));
    BOOST_TEST(nfs.get<uint64_t>(file, Attribute::size) == 3 * block);
  }
}

BOOST_AUTO_TEST_CASE(allocate_reserves_space_and_keeps_the_data) {
  Nfs4& nfs = client();
  for (const std::string& path : both()) {
    const Handle root = nfs.find(path);
    const Handle file = nfs.create(root, "f", "ab");
    nfs.run(at(file).add(op::allocate, {{}, 0, block}));
    BOOST_TEST(nfs.get<uint64_t>(file, Attribute::space_used) >= block);
    BOOST_TEST((nfs.read({file}) == "ab" + std::string(block - 2, '\0')));
    BOOST_TEST(nfs.status(at(file).add(op::allocate, {{}, INT64_MAX, 2})) == Stat::fbig);
    BOOST_TEST(nfs.status(at(root).add(op::allocate, {{}, 0, 1})) == Stat::isdir);
    const Opened reader = nfs.open(file, opening("", share_read));
    BOOST_TEST(nfs.status(at(file).add(op::allocate, {reader.stateid, 0, 1})) == Stat::openmode);
    BOOST_TEST(nfs.status(at(file).add(op::deallocate, {reader.stateid, 0, 1})) == Stat::openmode);
  }
  BOOST_TEST(nfs.status(at_path("/ram/f").add(op::allocate, {{}, 0, 1 << 30})) == Stat::nospc);
}

BOOST_AUTO_TEST_CASE(copy_moves_a_range_within_an_export) {
  Nfs4& nfs = client();
  for (const std::string& path : both()) {
    BOOST_TEST_INFO_SCOPE(path);
    const Handle root = nfs.find(path);
    const Handle from = nfs.create(root, "from", "0123456789");
    const Handle to = nfs.create(root, "to", "abcd");
    const Reply reply =
        nfs.run(between(from, to).add(op::copy, {{{}, {}, 1, 2, 3}}).add(op::commit));
    const WriteResponse& written = reply(op::copy).written;
    BOOST_TEST((written.count == 3 && written.callback_id.empty()));
    BOOST_TEST(written.verifier == reply(op::commit));
    // A count of 0 reaches to the end of the source.
    nfs.run(between(from, to).add(op::copy, {{{}, {}, 8, 5, 0}}));
    BOOST_TEST(nfs.read({to}) == "ab12389");
    BOOST_TEST(nfs.status(between(from, from).add(op::copy, {{{}, {}, 0, 2, 4}})) == Stat::inval);
    BOOST_TEST(nfs.status(between(root, to).add(op::copy)) == Stat::isdir);
    const Opened reader = nfs.open(to, opening("", share_read));
    BOOST_TEST(nfs.status(between(from, to).add(op::copy, {{{}, reader.stateid}})) ==
               Stat::openmode);
  }
  const Handle local = nfs.find((exported / "from").string());
  BOOST_TEST(nfs.status(between(local, nfs.find("/ram/to")).add(op::copy)) == Stat::xdev);
}

BOOST_AUTO_TEST_CASE(clone_works_exactly_where_the_file_system_can_share_blocks) {
  Nfs4& nfs = client();
  for (const std::string& path : both()) {
    const Handle root = nfs.find(path);
    const Handle from = nfs.create(root, "from", "content");
    const Handle to = nfs.create(root, "to");
    const Fd source(::open((exported / "from").c_str(), O_RDONLY | O_CLOEXEC));
    const Fd probe(::open((exported / "probe").c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
    const bool can = path != ram_disk && ::ioctl(probe.get(), FICLONE, source.get()) == 0;
    BOOST_TEST(nfs.status(between(from, to).add(op::clone)) == (can ? Stat::ok : Stat::notsupp));
    BOOST_TEST(nfs.read({to}) == (can ? "content" : ""));
  }
}

BOOST_AUTO_TEST_CASE(extended_attributes_are_set_listed_and_removed) {
  using enum SetxattrArguments::Option;
  Nfs4& nfs = client();
  for (const std::string& path : both()) {
    BOOST_TEST_INFO_SCOPE(path);
    const Handle file = nfs.create(nfs.find(path), "f");
    const auto set = [&](const SetxattrArguments& wanted) {
      return nfs.status(at(file).add(op::setxattr, wanted));
    };
    const std::string binary("a\0b", 3);
    BOOST_TEST(set({replace, "one", "x"}) == Stat::noxattr);
    BOOST_TEST(set({create, "one", "x"}) == Stat::ok);
    BOOST_TEST(set({create, "one", "y"}) == Stat::exist);
    BOOST_TEST(set({replace, "one", binary}) == Stat::ok);
    BOOST_TEST(set({either, "two", ""}) == Stat::ok);
    BOOST_TEST(set({either, "big", std::string(65537, 'x')}) == Stat::xattr2big);
    BOOST_TEST(set({either, std::string(251, 'x')}) == Stat::nametoolong);
    BOOST_TEST(nfs.run(at(file).add(op::getxattr, "one"))(op::getxattr) == binary);

    ListxattrsResults first = nfs.run(at(file).add(op::listxattrs, {0, 24}))(op::listxattrs);
    const ListxattrsResults second =
        nfs.run(at(file).add(op::listxattrs, {first.cookie, 24}))(op::listxattrs);
    BOOST_TEST((!first.eof && second.eof));
    first.names.insert(first.names.end(), second.names.begin(), second.names.end());
    std::ranges::sort(first.names);
    BOOST_TEST(first.names == (std::vector<std::string>{"one", "two"}));
    BOOST_TEST(nfs.status(at(file).add(op::listxattrs, {0, 20})) == Stat::toosmall);

    nfs.run(at(file).add(op::removexattr, "two"));
    BOOST_TEST(nfs.status(at(file).add(op::removexattr, "two")) == Stat::noxattr);
    BOOST_TEST(nfs.status(at(file).add(op::getxattr, "two")) == Stat::noxattr);
  }
  BOOST_TEST(::getxattr((exported / "f").c_str(), "user.one", nullptr, 0) == 3);
}

BOOST_AUTO_TEST_CASE(a_read_only_export_refuses_every_change) {
  Nfs4& nfs = client();
  const Handle root = nfs.find(exported.string());
  const Handle file = nfs.create(root, "f", "content");
  exports[0].read_only = true;
  apply_exports();
  const std::string before = nfs3::test::snapshot(exported);
  for (const Request& change : {
           at(file).add(op::write, {.data = {bytes("x")}}),
           at(file).add(op::setattr, {{}, attributes({Attribute::mode}, 0U)}),
           at(file).add(op::allocate, {.length = 99}),
           at(file).add(op::deallocate, {.length = 99}),
           at(file).add(op::setxattr, {.name = "name"}),
           at(file).add(op::removexattr, "name"),
           at(file).add(op::open, opening()),
           between(file, file).add(op::copy, {{.to = 99}}),
           between(file, file).add(op::clone, {.to = block}),
           between(file, root).add(op::link, "g"),
           between(root, root).add(op::rename, {"f", "g"}),
           at(root).add(op::open, opening("g", share_read)),
           at(root).add(op::create, {.name = "g"}),
           at(root).add(op::remove, "f"),
       }) {
    const Reply reply = nfs.call(change);
    BOOST_TEST(reply.status == Stat::rofs, "operation " << reply.entries.back().number);
  }
  BOOST_TEST(nfs3::test::snapshot(exported) == before);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmarpc::nfs4::test
