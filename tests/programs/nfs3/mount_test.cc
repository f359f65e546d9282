// Which paths MOUNT accepts, and under which export's rules.
#include "tests/programs/nfs3/served.h"

namespace rdmarpc::nfs3::test {

BOOST_FIXTURE_TEST_SUITE(mount_paths, Served)

BOOST_AUTO_TEST_CASE(links_that_stay_within_the_export_are_followed) {
  make_directory(exported / "v2");
  make_directory(exported / "v2/root");
  fs::create_symlink("v2", exported / "current");
  fs::create_symlink("./current/root/", exported / "twice");
  fs::create_symlink(exported / "v2/root", exported / "absolute");
  fs::create_symlink("../../exported/v2", exported / "v2/around");
  serve();
  const Handle wanted = nfs->find(root, "v2/root");
  for (const char* path :
       {"current/root", "twice", "absolute", "v2/around/root", "twice/../root"}) {
    BOOST_TEST((nfs->mount(exported / path) == wanted), path);
  }
}

BOOST_AUTO_TEST_CASE(no_link_leads_to_what_is_not_exported) {
  write_file(exported / "file", "");
  for (const auto& [name, target] : {std::pair{"up", ".."},
                                     {"root", "/"},
                                     {"beside", "../outside"},
                                     {"lost", "../missing"},
                                     {"loop", "loop"},
                                     {"growing", "growing/growing"}}) {
    fs::create_symlink(target, exported / name);
  }
  fs::create_symlink("missing", exported / "dangling");
  fs::create_symlink("file", exported / "to-file");
  serve();
  for (const char* path : {"up", "root", "beside", "lost", "loop", "growing", "up/outside"}) {
    BOOST_TEST(nfs->mount_status(exported / path) == NfsStat::acces, path);
  }
  BOOST_TEST(nfs->mount_status(exported / "dangling") == NfsStat::noent);
  BOOST_TEST(nfs->mount_status(exported / "to-file") == NfsStat::notdir);
  BOOST_TEST(nfs->mount_status(base.string() + std::string("/exported\0x", 11)) == NfsStat::acces);
}

BOOST_AUTO_TEST_CASE(an_export_is_mounted_by_any_of_its_names) {
  make_directory(exported / "below");
  fs::create_symlink("exported", base / "listed");
  fs::create_symlink(exported, outside / "other");
  fs::create_symlink("../exported/below", outside / "inward");
  serve_all({{base / "listed"}});
  root = nfs->mount(base / "listed");
  const Handle below = nfs->find(root, "below");
  for (const fs::path& path :
       {exported, base / "listed", outside / "other", outside / "../listed"}) {
    BOOST_TEST((nfs->mount(path) == root), path);
    BOOST_TEST((nfs->mount(path / "below") == below), path);
  }
  BOOST_TEST((nfs->mount(outside / "inward") == below));
}

BOOST_AUTO_TEST_CASE(the_export_at_the_end_of_a_link_has_its_own_rules) {
  make_directory(exported / "inner");
  make_directory(exported / "plain");
  fs::create_symlink("inner", exported / "to-inner");
  fs::create_symlink(outside, exported / "to-other");
  fs::create_symlink("exported", base / "alias");
  serve_all({{exported},
             {exported / "inner", "ro"},
             {base / "alias", "ro"},
             {outside, "allow=127.0.0.2"}});
  const auto making_in = [&](const fs::path& path) {
    return nfs->status(proc::create, {{nfs->mount(path), "new"}});
  };
  BOOST_TEST(making_in(exported / "to-inner") == NfsStat::rofs);
  BOOST_TEST(making_in(base / "alias/plain") == NfsStat::rofs);
  BOOST_TEST(making_in(exported / "plain") == NfsStat::ok);
  BOOST_TEST(nfs->mount_status(exported / "to-other") == NfsStat::acces);
}

BOOST_AUTO_TEST_CASE(links_in_a_ram_disk_are_followed) {
  serve_all({{"/ram", unsquashed() + ",backend=memory,size=1MiB"}});
  root = nfs->mount("/ram");
  BOOST_TEST(nfs->status(proc::mkdir, {{root, "v2"}, {.mode = 0755}}) == NfsStat::ok);
  BOOST_TEST(nfs->status(proc::symlink, {{root, "current"}, {}, {bytes("/ram/v2")}}) ==
             NfsStat::ok);
  BOOST_TEST((nfs->mount("/ram/current") == nfs->find(root, "v2")));
}

BOOST_AUTO_TEST_CASE(a_squashed_root_mounts_below_a_private_directory, *needs_root()) {
  make_directory(exported / "home", 0700);
  make_directory(exported / "home/project", 0755);
  must(::chown((exported / "home").c_str(), ordinary_uid(), ordinary_uid()));
  serve("rw");
  const Handle project = nfs->mount(exported / "home/project");
  BOOST_TEST(nfs->attributes(project).fileid == status_of_file(exported / "home/project").st_ino);
  // Only MOUNT has the server's rights.
  BOOST_TEST(nfs->status(proc::lookup, {nfs->find(project, ".."), "project"}) == NfsStat::acces);
  BOOST_TEST(nfs->status(proc::create, {{project, "new"}}) == NfsStat::acces);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmarpc::nfs3::test
