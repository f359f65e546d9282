// Trees from a server that lies about its names, links and directories.
#include "programs/nfs3/client.h"
#include "rdmarpc/log.h"
#include "tests/programs/nfs3/copies.h"

namespace rdmarpc::nfs3::test {
namespace {

/// Exports node 0 as "/". Fill `nodes` before the first call.
class LyingServer {
 public:
  struct Node {
    FileType type = FileType::directory;
    /// A file's data or a link's target.
    std::string content{};
    std::vector<std::pair<std::string, uint8_t>> entries{};
    uint32_t mode = 0755;
    /// By default the fileid is the node's index.
    std::optional<uint64_t> fileid{};
    Time ctime{};
  };

  LyingServer() {
    Program mount("mount", mount_program, mount_version);
    mount.add(proc::exports, [](xdr::Void) { return xdr::List<ExportEntry>{{{"/"}}}; });
    mount.add(proc::mnt, [](const MountPath&) { return MountResults{.ok = {handle_of(0), {}}}; });
    server_.add(std::move(mount));
    add(proc::fsinfo, [](auto&, auto& results) { results.ok.read_max = 4096; });
    add(proc::getattr, [this](auto& file, auto& results) { results.ok = describe(file); });
    add(proc::readlink,
        [this](auto& file, auto& results) { results.ok.data.bytes = bytes(node(file).content); });
    add(proc::read, [this](const Range& range, ReadResults& results) {
      const Bytes rest = bytes(node(range.file).content).subspan(range.offset);
      results.ok = {static_cast<uint32_t>(rest.size()), true, {rest}};
    });
    add(proc::lookup, [this](const Where& where, LookupResults& results) {
      results.ok.handle = handle_of(node(where.directory).entries.at(0).second);
    });
    add(proc::readdirplus, [this](auto& arguments, ReaddirplusResults& results) {
      for (const auto& [name, index] : node(arguments.directory).entries) {
        results.ok.entries.items.push_back(
            {{index, name, 1}, describe(handle_of(index)), handle_of(index)});
      }
      results.ok.eof = true;
    });
    add(proc::remove, [this](const Where& where, auto&) { removed_.push_back(where.name); });
    add(proc::rmdir, [this](const Where& where, auto&) { removed_.push_back(where.name + "/"); });
    server_.add(std::move(nfs_));
  }

  Url start() { return server_.listen("tcp://127.0.0.1:0"); }

  std::vector<std::string> removed() {
    const std::lock_guard lock(mutex_);
    return removed_;
  }

  std::vector<Node> nodes;

 private:
  static Handle handle_of(uint8_t index) { return {{std::byte{index}}, 1}; }
  const Node& node(const Handle& file) const { return nodes.at(size_t(file.data[0])); }

  Attributes describe(const Handle& file) const {
    return {.type = node(file).type,
            .mode = node(file).mode,
            .links = 2,
            .size = node(file).content.size(),
            .fileid = node(file).fileid.value_or(uint64_t(file.data[0])),
            .mtime = {77, UINT32_MAX},
            .ctime = node(file).ctime};
  }

  template <class A, class R, class Run>
  void add(const Procedure<A, R>& procedure, Run run) {
    nfs_.add(procedure, [this, run](Call call, const A& arguments) {
      const std::lock_guard lock(mutex_);
      R results;
      run(arguments, results);
      call.reply(results);
    });
  }

  std::mutex mutex_;
  std::vector<std::string> removed_;
  Program nfs_{"nfs", nfs_program, nfs_version};
  Server server_{{.shards = 1}};
};

struct HostileTrees : Scratch {
  using Node = LyingServer::Node;

  HostileTrees() {
    set_log_level(LogLevel::off);
    write_file(outside / "victim", "safe");
    before = snapshot(outside);
    batch.on_failure = [this](const Error& error) { errors += error.what() + std::string("\n"); };
  }

  /// Copies the tree to `exported`, and checks that nothing beside that has changed.
  size_t get_tree(std::vector<Node> nodes) {
    LyingServer server;
    server.nodes = std::move(nodes);
    errors.clear();
    const size_t failures = get_all(server.start(), {"/"}, exported, {}, batch);
    BOOST_TEST(snapshot(outside) == before);
    BOOST_TEST(std::distance(fs::directory_iterator(base), {}) == 3);
    return failures;
  }

  static Node folder(std::vector<std::pair<std::string, uint8_t>> entries) {
    return {.entries = std::move(entries)};
  }
  static Node link(const std::string& target) { return {FileType::link, target}; }

  const Node evil{FileType::regular, "evil"};
  BatchOptions batch{.recursive = true};
  std::string before;
  std::string errors;
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(hostile_trees, HostileTrees)

BOOST_AUTO_TEST_CASE(a_name_cannot_lead_out) {
  for (const std::string& name : {std::string("../outside/victim"), (outside / "victim").string(),
                                  std::string("..\0", 3), std::string("a/"), std::string()}) {
    BOOST_TEST(get_tree({folder({{"good", 2}, {"sub", 1}}), folder({{name, 2}}), evil}) == 1U);
    BOOST_TEST(errors.find("no file can be called") != std::string::npos, errors);
    BOOST_TEST(read_file(exported / "good") == "evil");
  }
  BOOST_TEST(get_tree({folder({{"..", 1}, {".", 1}}), folder({{"planted", 2}}), evil}) == 0U);
  BOOST_TEST(!fs::exists(exported / "planted"));
}

BOOST_AUTO_TEST_CASE(a_link_is_copied_and_never_followed) {
  // Each name comes twice, first as a link.
  BOOST_TEST(get_tree({folder({{"d", 1}, {"d", 2}, {"f", 3}, {"f", 4}}), link(outside),
                       folder({{"victim", 4}}), link(outside / "victim"), evil}) == 0U);
  BOOST_TEST(fs::read_symlink(exported / "d") == outside);

  // A second copy meets the links that the first has left.
  BOOST_TEST(get_tree({folder({{"d", 1}, {"f", 2}, {"g", 2}}), folder({{"victim", 2}}), evil}) ==
             1U);
  BOOST_TEST(errors.find("symbolic link") != std::string::npos, errors);
  BOOST_TEST(!fs::is_symlink(exported / "f"));
  BOOST_TEST(read_file(exported / "f") == "evil");

  BOOST_TEST(get_tree({folder({{"e", 1}, {"n", 2}}), link(""), link({"a\0b", 3})}) == 2U);
}

BOOST_AUTO_TEST_CASE(no_device_and_no_setuid_file_is_made) {
  BOOST_TEST(get_tree({folder({{"disk", 1}, {"shell", 2}}),
                       {FileType::block},
                       {FileType::regular, "x", {}, 06755}}) == 1U);
  BOOST_TEST(!fs::exists(exported / "disk"));
  BOOST_TEST(status_of_file(exported / "shell").st_mode == (S_IFREG | 0755));
  BOOST_TEST(status_of_file(exported / "shell").st_mtime == 77);
}

BOOST_AUTO_TEST_CASE(a_directory_that_holds_itself_ends_the_walk) {
  BOOST_TEST(get_tree({folder({{"a", 1}}), folder({{"b", 0}, {"c", 1}})}) == 2U);
  BOOST_TEST(errors.find("holds itself") != std::string::npos, errors);
  BOOST_TEST(fs::is_empty(exported / "a"));
}

BOOST_AUTO_TEST_CASE(a_fresh_directory_with_the_number_of_the_copy_is_not_taken_for_it) {
  const struct stat copy = status_of_file(exported);
  const Time just_before{static_cast<uint32_t>(copy.st_ctime - 1), 999'999'999};
  BOOST_TEST(get_tree({folder({{"sub", 1}}), {.fileid = copy.st_ino, .ctime = just_before}}) == 0U,
             errors);
  BOOST_TEST(fs::is_directory(exported / "sub"));
}

// The kernel's server does this for btrfs subvolumes.
BOOST_AUTO_TEST_CASE(files_that_share_a_fileid_stay_apart) {
  const std::vector<Node> nodes{folder({{"top", 1}}),
                                {.entries = {{"file", 3}, {"snapshot", 2}}, .fileid = 256},
                                {.entries = {{"file", 4}, {"link", 4}}, .fileid = 256},
                                {.type = FileType::regular, .content = "new", .fileid = 257},
                                {.type = FileType::regular, .content = "old", .fileid = 257}};
  BOOST_TEST(get_tree(nodes) == 0U, errors);
  BOOST_TEST(read_file(exported / "top/file") == "new");
  BOOST_TEST(read_file(exported / "top/snapshot/file") == "old");
  BOOST_TEST(fs::equivalent(exported / "top/snapshot/file", exported / "top/snapshot/link"));

  LyingServer server;
  server.nodes = nodes;
  BOOST_TEST(remove_all(server.start(), {"/top"}, {}, batch) == 0U, errors);
}

BOOST_AUTO_TEST_CASE(a_removal_sends_back_no_name_that_leads_out) {
  LyingServer server;
  server.nodes = {folder({{"top", 1}}), folder({{"..", 0}, {"again", 1}, {"bad", 2}, {"link", 3}}),
                  folder({{"../x", 3}}), link("/")};
  BOOST_TEST(remove_all(server.start(), {"/top"}, {}, batch) == 2U);
  BOOST_TEST(server.removed() == (std::vector<std::string>{"link", "top/"}));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmarpc::nfs3::test
