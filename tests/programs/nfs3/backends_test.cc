// Exports that are not of a local directory.
#include "rdmarpc/executor.h"
#include "rdmarpc/fs/backend.h"
#include "tests/programs/nfs3/copies.h"
#include "tests/programs/nfs3/in_process.h"

namespace rdmarpc::nfs3::test {
namespace {

namespace files = rdmarpc::fs;

struct Unbacked : Scratch {
  Unbacked() { set_log_level(LogLevel::off); }

  void serve(ExportOptions wanted, ServerOptions options = {.shards = 1}) {
    nfs.reset();
    server.reset();
    service.emplace(ServiceOptions{state});
    add_export(*service, std::move(wanted));
    service->add_to(server.emplace(std::move(options)));
    url = server->listen("tcp://127.0.0.1:0").to_string();
    root = nfs.emplace(url).mount(path);
  }

  const std::string path = base / "no/such/directory";
  ExportOptions ram{
      .path = path, .squash = own_squash(), .backend = BackendKind::memory, .size = 1 << 20};
  std::optional<Service> service;
  std::optional<Server> server;
  std::string url;
  std::optional<Nfs> nfs;
  Handle root;
};

/// It has only what a back end must have. Its reads and listings wait on their shard for `release`.
struct Waiting : files::Backend {
  ~Waiting() override {
    *closed_on = Executor::current().is_current() ? "a shard" : "another thread";
    *closed = true;
  }

  files::FileId root() const override { return {1}; }
  Task<files::Result<files::Attributes>> get_attributes(files::Context& /*context*/,
                                                        const files::FileId& /*file*/) override {
    co_return files::Attributes{.type = files::FileType::directory, .mode = 0777};
  }
  Task<files::Result<files::Found>> lookup(files::Context& /*context*/,
                                           files::FileRef& /*directory*/,
                                           const std::string& name) override {
    ++lookups;
    if (name == "cancelled") {
      throw Cancelled("the test asked for it");
    }
    co_return files::Errc::not_found;
  }
  Task<files::Errc> list(files::Context& context, files::FileRef& /*directory*/,
                         const files::Listing& /*listing*/) override {
    co_await wait(context);
    co_return files::Errc::ok;
  }
  Task<files::Result<files::ReadData>> read(files::Context& context, files::FileRef& /*file*/,
                                            uint64_t /*offset*/, uint32_t count) override {
    co_await wait(context);
    const std::span<std::byte> buffer = context.buffer(count);
    std::ranges::fill(buffer, std::byte{'x'});
    co_return files::ReadData{buffer, false};
  }
  Task<files::Result<std::string>> read_link(files::Context& context,
                                             files::FileRef& /*file*/) override {
    co_await wait(context);
    co_return std::string(4095, 'x');
  }

  Task<> wait(files::Context& context) {
    ++waiting;
    const Executor shard = Executor::current();
    const std::stop_token gone = context.stop_token();
    while (!*release) {
      Task<> pause = shard.sleep_for(std::chrono::milliseconds(1), gone);
      co_await pause;
    }
  }

  std::atomic<size_t> waiting = 0;
  std::atomic<size_t> lookups = 0;
  std::shared_ptr<std::atomic<bool>> release = std::make_shared<std::atomic<bool>>();
  std::shared_ptr<std::atomic<bool>> closed = std::make_shared<std::atomic<bool>>();
  std::shared_ptr<std::string> closed_on = std::make_shared<std::string>();
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(backends, Unbacked)

BOOST_AUTO_TEST_CASE(a_ram_disk_outlasts_new_rules_and_takes_a_new_size) {
  serve(ram);
  const Handle file = nfs->create(root, "file");
  const std::string data(1 << 20, 'x');
  const Written first = nfs->write(file, data)->ok;
  BOOST_TEST(first.count < data.size());
  BOOST_TEST(nfs->write(file, data, Stable::unstable, first.count)->status == NfsStat::nospc);
  BOOST_TEST(service->replaced_exports(std::chrono::seconds(1)).empty());

  ram.size = 4 << 20;
  const std::function<void()> apply = service->prepare_exports({ram});
  BOOST_TEST(nfs->call(proc::fsstat, root)->ok.total_bytes == 1U << 20);
  apply();
  BOOST_TEST(nfs->write(file, data, Stable::unstable, first.count)->ok.count == data.size());
  ram.read_only = true;
  service->prepare_exports({ram})();
  BOOST_TEST(nfs->write(file, "x")->status == NfsStat::rofs);
  BOOST_TEST(nfs->call(proc::commit, {file})->ok == first.verifier);
  BOOST_TEST(nfs->attributes(file).size == first.count + data.size());
  BOOST_TEST(!fs::exists(path));
}

BOOST_AUTO_TEST_CASE(a_ram_disks_handles_are_stale_after_a_restart) {
  serve(ram);
  const Handle old_root = root;
  const Handle old_file = nfs->create(root, "file");
  serve(ram);
  nfs->create(root, "file");
  BOOST_TEST(nfs->status(proc::getattr, old_root) == NfsStat::stale);
  BOOST_TEST(nfs->status(proc::getattr, old_file) == NfsStat::stale);
}

BOOST_AUTO_TEST_CASE(options_that_do_not_fit_the_back_end_are_explained) {
  const ServiceOptions options{state};
  constexpr BackendKind memory = BackendKind::memory;
  check(options, {ram});
  CHECK_FAILS(check(options, {{.path = path, .backend = memory}}), "as in size=1GiB");
  CHECK_FAILS(check(options, {{.path = path, .backend = memory}}, {path}), "as in size=1GiB");
  CHECK_FAILS(check(options, {{.path = path, .size = 1 << 20}}), "add backend=memory");
  CHECK_FAILS(check(options, {{.path = path, .backend = memory, .size = 1}}), "too small");
  ram.mountpoint = true;
  CHECK_FAILS(check(options, {ram}), "mountpoint is only for");
  ram.force_index = std::exchange(ram.mountpoint, false);
  CHECK_FAILS(check(options, {ram}), "force_index is only for");
  ram.custom_backend = std::make_shared<Waiting>();
  CHECK_FAILS(check(options, {ram}), "two back ends");
}

BOOST_AUTO_TEST_CASE(a_minimal_back_end_is_read_only_and_gets_only_sound_names) {
  const auto backend = std::make_shared<Waiting>();
  serve({.path = path, .squash = own_squash(), .custom_backend = backend});
  BOOST_TEST((nfs->try_changes(root, root) == std::vector{NfsStat::rofs}));
  BOOST_TEST(nfs->call(proc::access, {root, 0x3f})->ok ==
             (AccessArguments::read | AccessArguments::lookup));
  BOOST_TEST(nfs->status(proc::lookup, {root, "a/b"}) == NfsStat::acces);
  BOOST_TEST(nfs->status(proc::lookup, {root, std::string(256, 'x')}) == NfsStat::nametoolong);
  BOOST_TEST(backend->lookups == 0U);
}

BOOST_AUTO_TEST_CASE(a_cancelled_operation_closes_the_connection_with_no_answer) {
  serve({.path = path, .squash = own_squash(), .custom_backend = std::make_shared<Waiting>()});
  BOOST_TEST(nfs->status(proc::lookup, {root, "other"}) == NfsStat::noent);
  const auto result = nfs->client().call(proc::lookup, {root, "cancelled"});
  BOOST_TEST(result.status().code == Status::Code::connection_lost);
}

BOOST_AUTO_TEST_CASE(small_reads_and_listings_take_only_the_memory_that_they_ask_for) {
  constexpr size_t each = 32;
  const auto backend = std::make_shared<Waiting>();
  // A client's part of this would not hold the calls if each took its procedure's largest reply.
  serve({.path = path, .squash = own_squash(), .custom_backend = backend},
        {.shards = 1, .pool_budget = 4 << 20});
  rdmarpc::test::Mailbox<bool> answers;
  const auto note = [&](const auto& result) {
    answers.put(result && result->status == NfsStat::ok);
  };
  std::deque<Client> clients;
  for (size_t i = 0; i < each; ++i) {
    const Client& client = clients.emplace_back(url);
    client.call_async(proc::read, {root, 0, 4096}, note);
    client.call_async(proc::readdir, {.directory = root, .count = 4096}, note);
    client.call_async(proc::readdirplus, {.directory = root, .maxcount = 4096}, note);
    client.call_async(proc::readlink, root, note);
  }
  BOOST_TEST(rdmarpc::test::eventually([&] { return backend->waiting == 4 * each; }));
  *backend->release = true;
  for (size_t i = 0; i < 4 * each; ++i) {
    BOOST_TEST(answers.take());
  }
}

BOOST_AUTO_TEST_CASE(a_call_outlasts_its_export_which_no_shard_closes) {
  auto backend = std::make_shared<Waiting>();
  const auto release = backend->release;
  const auto closed = backend->closed;
  const auto closed_on = backend->closed_on;
  serve({.path = path, .squash = own_squash(), .custom_backend = backend});
  auto answer =
      std::async(std::launch::async, [&] { return nfs->status(proc::read, {root, 0, 1}); });
  BOOST_REQUIRE(rdmarpc::test::eventually([&] { return backend->waiting == 1; }));
  backend.reset();
  service->prepare_exports({})();
  BOOST_TEST(!*closed);
  *release = true;
  BOOST_TEST(answer.get() == NfsStat::ok);
  BOOST_REQUIRE(rdmarpc::test::eventually([&] { return closed->load(); }));
  BOOST_TEST(*closed_on == "another thread");
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmarpc::nfs3::test
