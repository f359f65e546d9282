// The pseudo file system (RFC 8881 7.3), and the operations on names.
#include "tests/programs/nfs4/served.h"

namespace rdmarpc::nfs4::test {
namespace {

using NameList = std::vector<std::string>;
using Fsid = std::array<uint64_t, 2>;

struct WithTree : Served {
  fs::ExportOptions& add_ram_disk(std::string path) {
    exports.push_back(exports[1]);
    exports.back().path = std::move(path);
    return exports.back();
  }
  Handle parent_of(const Handle& directory) {
    return handle_in(nfs.run(at(directory).add(op::lookupp).add(op::getfh)));
  }

  Nfs4& nfs = client();
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(pseudo_tree, WithTree)

BOOST_AUTO_TEST_CASE(it_shows_only_the_way_to_the_clients_own_exports) {
  add_ram_disk("/srv/a/mine");
  add_ram_disk("/srv/a/theirs").allow = {Network::parse("127.0.0.9")};
  add_ram_disk("/srv/b/theirs").allow = {Network::parse("127.0.0.9")};
  apply_exports();
  BOOST_TEST(nfs.list(nfs.find("/srv")) == NameList{"a"});
  BOOST_TEST(nfs.list(nfs.find("/srv/a")) == NameList{"mine"});
  BOOST_TEST(nfs.list(nfs.find(base.string())) == NameList{"exported"});
  BOOST_TEST(nfs.status(at_path(outside.string())) == Stat::noent);
  BOOST_TEST(nfs.status(at_path("/srv/a/theirs")) == Stat::noent);

  Nfs4Options elsewhere{.owner = "elsewhere"};
  elsewhere.rpc.source = Address::parse("127.0.0.9");
  Nfs4& other = client(elsewhere);
  BOOST_TEST(other.list(other.find("/srv")) == (NameList{"a", "b"}));
  BOOST_TEST(nfs.status(at(other.find("/srv/b"))) == Stat::stale);
  BOOST_TEST(nfs.status(at(other.find("/srv/b/theirs"))) == Stat::access);
}

BOOST_AUTO_TEST_CASE(a_host_without_an_export_gets_no_client_id) {
  exports.resize(1);
  exports[0].allow = {Network::parse("127.0.0.9")};
  apply_exports();
  BOOST_TEST(nfs.send(nfs.exchange_id()).status == Stat::access);
}

BOOST_AUTO_TEST_CASE(it_cannot_be_changed) {
  const Handle root = nfs.find("/");
  BOOST_TEST(nfs.status(at(root).add(op::create, {.name = "d"})) == Stat::rofs);
  BOOST_TEST(nfs.status(at(root).add(op::open, opening("f"))) == Stat::rofs);
  BOOST_TEST(nfs.status(at(root).add(op::remove, "ram")) == Stat::rofs);
  BOOST_TEST(nfs.set(root, Attribute::mode, 0777U) == Stat::rofs);
  BOOST_TEST(nfs.status(at(root).add(op::read)) == Stat::isdir);
}

BOOST_AUTO_TEST_CASE(each_export_is_a_file_system_whose_parent_is_in_the_tree) {
  const Handle root = nfs.find("/");
  const Handle local = nfs.find(exported.string());
  const Handle ram = nfs.find(ram_disk);
  const auto fsid_of = [&](const Handle& file) { return nfs.get<Fsid>(file, Attribute::fsid); };
  BOOST_TEST((fsid_of(root) != fsid_of(ram) && fsid_of(ram) != fsid_of(local)));
  BOOST_TEST((parent_of(local) == nfs.find(base.string()) && parent_of(ram) == root));
  BOOST_TEST((parent_of(nfs.make_directory(local, "d")) == local));
  BOOST_TEST(nfs.status(at(root).add(op::lookupp)) == Stat::noent);
  BOOST_TEST(nfs.status(at(local).add(op::savefh).putfh(ram).add(op::rename, {"d", "d"})) ==
             Stat::xdev);
}

BOOST_AUTO_TEST_CASE(an_export_within_another_has_its_own_rules) {
  std::filesystem::create_directories(exported / "a/inner");
  exports.push_back(exports[0]);
  exports.back().path = exported / "a/inner";
  exports.back().read_only = true;
  apply_exports();
  const Handle between = nfs.find((exported / "a").string());
  const Handle inner = nfs.find(between, "inner");
  BOOST_TEST(nfs.status(at(between).add(op::create, {.name = "d"})) == Stat::ok);
  BOOST_TEST(nfs.status(at(inner).add(op::create, {.name = "d"})) == Stat::rofs);
  BOOST_TEST((parent_of(inner) == between));
  std::filesystem::rename(exported / "a/inner", exported / "a/moved");
  BOOST_TEST(nfs.status(at(between).add(op::lookup, "moved").add(op::create, {.name = "d"})) ==
             Stat::rofs);
}

BOOST_AUTO_TEST_CASE(a_listing_enters_an_export_only_if_the_client_can_take_no_error_for_it) {
  const Handle parent = nfs.find(base.string());
  const auto only_entry = [&](Bitmap wanted) {
    const Reply reply = nfs.run(at(parent).add(op::readdir, {0, 0, 999, 999, wanted}));
    return reply(op::readdir).entries.items.at(0).attributes.values;
  };
  BOOST_TEST((only_entry({Attribute::type, Attribute::rdattr_error}) == encoded(Stat::delay)));
  BOOST_TEST((only_entry({Attribute::filehandle}) == encoded(nfs.find(parent, "exported"))));
}

BOOST_AUTO_TEST_CASE(an_inner_export_has_its_rules_under_every_name) {
  std::filesystem::create_directory(exported / "inner");
  std::filesystem::create_directory_symlink(exported / "inner", base / "link");
  exports.push_back(exports[0]);
  exports.back().path = base / "link";
  exports.back().read_only = true;
  apply_exports();
  const Handle inner = nfs.find((exported / "inner").string());
  BOOST_TEST(nfs.status(at(inner).add(op::create, {.name = "d"})) == Stat::rofs);
}

BOOST_AUTO_TEST_CASE(an_export_with_fsid_0_is_the_root) {
  nfs3::test::write_file(exported / "f", "content");
  exports[0].fsid = 0;
  apply_exports();
  BOOST_TEST(nfs.read({nfs.find("/f")}) == "content");
  BOOST_TEST(nfs.status(at_path("/").add(op::lookupp)) == Stat::noent);
}

BOOST_AUTO_TEST_CASE(it_follows_the_exports) {
  const Handle root = nfs.find("/");
  const auto before = nfs.get<uint64_t>(root, Attribute::change);
  const Opened open = nfs.open(nfs.find(ram_disk), opening("f"));
  add_ram_disk("/new");
  exports.erase(exports.begin() + 1);
  apply_exports();
  BOOST_TEST(nfs.get<uint64_t>(root, Attribute::change) != before);
  BOOST_TEST(nfs.status(at_path("/new")) == Stat::ok);
  BOOST_TEST(nfs.status(at_path(ram_disk)) == Stat::noent);
  BOOST_TEST(nfs.status(at(open.file).add(op::read, {open.stateid})) == Stat::stale);
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_FIXTURE_TEST_SUITE(names, WithTree)

BOOST_AUTO_TEST_CASE(no_name_or_handle_leads_out_of_an_export) {
  const Handle root = nfs.find(exported.string());
  std::filesystem::create_directory_symlink(base, exported / "link");
  const auto look_up = [&](const std::string& name) {
    return nfs.status(at(root).add(op::lookup, name));
  };
  BOOST_TEST(look_up("..") == Stat::badname);
  BOOST_TEST(look_up("../outside") == Stat::badchar);
  BOOST_TEST(look_up("") == Stat::inval);
  BOOST_TEST(look_up(std::string(256, 'x')) == Stat::nametoolong);
  BOOST_TEST(nfs.status(at(nfs.find(root, "link")).add(op::lookup, "outside")) == Stat::symlink);
  BOOST_TEST(nfs.status(at(root).add(op::lookupp).add(op::lookup, "outside")) == Stat::noent);
  for (size_t index = 0; index < root.size(); ++index) {
    Handle forged = root;
    forged[index] ^= std::byte{0x10};
    const Stat status = nfs.status(at(forged).add(op::getattr, {Attribute::size}));
    BOOST_TEST((status == Stat::badhandle || status == Stat::stale), index << ": " << status);
  }
}

BOOST_AUTO_TEST_CASE(an_operation_without_its_filehandle_is_refused) {
  for_each_operation([&]<class A, class R>(const Operation<A, R>& which) {
    // Zeros decode as the arguments of most operations.
    const Stat status = nfs.status(Request().add_raw(which.number, Data(128)));
    const bool needs_none =
        which.number == op::putrootfh.number || which.number == op::putpubfh.number ||
        which.number == op::test_stateid.number || which.number == op::backchannel_ctl.number ||
        which.number == op::exchange_id.number;
    BOOST_TEST(failed(status) != needs_none, which.name << ": " << status);
  });
  BOOST_TEST(nfs.status(at_path("/").add(op::secinfo, "ram").add(op::getfh)) == Stat::nofilehandle);
}

BOOST_AUTO_TEST_CASE(a_listing_in_pages_has_each_name_once) {
  NameList names;
  for (int number = 100; number < 160; ++number) {
    names.push_back(std::to_string(number));
    nfs3::test::write_file(exported / names.back(), "");
    nfs.make_directory(nfs.find(ram_disk), names.back());
  }
  for (const std::string& path : both()) {
    const Handle root = nfs.find(path);
    for (const uint32_t page_size : {64, 300, 1 << 16}) {
      BOOST_TEST(nfs.list(root, page_size) == names);
    }
    BOOST_TEST(nfs.status(at(root).add(op::readdir, {0, 0, 20, 20})) == Stat::toosmall);
    BOOST_TEST(nfs.status(at(root).add(op::readdir, {2, 0, 999, 999})) == Stat::bad_cookie);
  }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmarpc::nfs4::test
