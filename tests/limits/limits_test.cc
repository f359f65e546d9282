// Calls at and past the documented limits, to a daemon that has little memory to spare and whose
// timeouts never come. So it can neither allocate nor wait for what a length claims.
#include <fcntl.h>
#include <sys/resource.h>

#include "base/fd.h"
#include "base/log.h"
#include "rdmarpc/session.h"
#include "rpc/session_protocol.h"
#include "tests/programs/nfs3/served.h"
#include "tests/support/fixture.h"

namespace rdmarpc::nfs3::test {
namespace {

using rdmarpc::test::Code;

struct Capped : Served {
  void serve_capped(std::vector<std::string> flags = {}) {
    flags.insert(flags.end(), {"--shards=1", "--workers=1", "--stall-timeout=1h"});
    serve(unsquashed(), flags);
    const std::string status = read_file(fmt::format("/proc/{}/status", daemon->pid()));
    const rlim_t used = std::stoull(status.substr(status.find("VmData:") + 7)) << 10;
    limit(RLIMIT_DATA, used + (128 << 20));
  }

  /// Returns the limit that it had.
  rlim_t limit(decltype(RLIMIT_DATA) kind, rlim_t soft) {
    rlimit limits{};
    must(::prlimit(daemon->pid(), kind, nullptr, &limits));
    const rlim_t before = std::exchange(limits.rlim_cur, soft);
    must(::prlimit(daemon->pid(), kind, &limits, nullptr));
    return before;
  }

  /// Calls a procedure with arguments that its own types could not hold.
  template <class A, class R, class Other>
  Code send(const Procedure<A, R>& procedure, const Other& arguments) {
    const Procedure<Other, xdr::Void> loose{procedure.program, procedure.version, procedure.number};
    return nfs->client().call(loose, arguments).status().code;
  }
};

struct Claim {
  Handle directory;
  uint32_t length = UINT32_MAX;
};

struct LooseSerials {
  uint64_t last = 0;
  std::vector<uint64_t> wanted;
};

struct LooseBind {
  rpc::session::Id id{};
  uint64_t serial = 1;
  uint32_t window = 1;
  std::string host_name;
  std::string path;
  LooseSerials serials;
};

struct LooseFence {
  uint64_t serial = 1;
  std::optional<uint32_t> last_reply_xid;
  std::vector<uint32_t> xids;
  LooseSerials serials;
};

struct LooseAuthSys {
  uint32_t stamp = 0;
  std::string machine_name;
  uint32_t uid = 0;
  uint32_t gid = 0;
  std::vector<uint32_t> gids;
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(limits, Capped)

BOOST_AUTO_TEST_CASE(transfers_keep_to_the_payload_limit_and_to_one_mebibyte) {
  write_file(exported / "file", std::string(3 << 20, 'x'));
  for (const auto& [payload, transfer] : {std::pair{"100K", 64U << 10}, {"4M", 1U << 20}}) {
    serve_capped({"--max-payload", payload});
    const Handle file = nfs->find(root, "file");
    const FsInfo info = nfs->call(proc::fsinfo, root)->ok;
    BOOST_TEST(info.read_max == transfer);
    BOOST_TEST(info.write_max == transfer);
    BOOST_TEST(nfs->call(proc::read, {file, 0, UINT32_MAX})->ok.data.bytes.size() == transfer);
    BOOST_TEST(nfs->call(proc::read, {file, UINT64_MAX, UINT32_MAX})->ok.count == 0U);
    BOOST_TEST(nfs->write(file, "x", Stable::unstable, UINT64_MAX)->status == NfsStat::fbig);
  }
}

BOOST_AUTO_TEST_CASE(a_write_past_the_payload_limit_writes_nothing) {
  serve_capped();
  const Handle file = nfs->create(root, "file");
  for (const uint32_t size : {(1U << 20) + 4096, 64U << 20}) {
    const std::vector<std::byte> data(size);
    for (const auto& [url, code] : {std::pair{daemon->rdma_url(), Code::err_chunk},
                                    {daemon->tcp_url(), Code::connection_lost}}) {
      const Client client(url, {.transport = {.max_payload = 64 << 20}});
      BOOST_TEST((client.call(proc::write, {file, 0, size, {}, {data}}).status().code == code));
    }
  }
  BOOST_TEST(nfs->attributes(file).size == 0U);
}

BOOST_AUTO_TEST_CASE(a_record_is_refused_at_the_mark_that_takes_it_past_the_limit) {
  serve_capped({"--max-payload=4K"});
  const Address address = Address::parse("127.0.0.1", daemon->tcp_port()).value();
  std::vector<uint32_t> in_fragments(2 + 8192 / 4);
  in_fragments.front() = 8192;
  in_fragments.back() = 4;
  for (std::vector<uint32_t> words : {{UINT32_MAX}, {INT32_MAX}, {8196}, in_fragments}) {
    const Fd socket(::socket(AF_INET, SOCK_STREAM, 0));
    const timeval timeout{rdmarpc::test::patience.count(), 0};
    must(::setsockopt(socket.get(), SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout));
    must(::connect(socket.get(), address.data(), address.size()));
    std::ranges::transform(words, words.begin(), htonl);
    must(::send(socket.get(), words.data(), words.size() * 4, MSG_NOSIGNAL));
    const ssize_t received = ::recv(socket.get(), words.data(), 4, 0);
    BOOST_TEST((received == 0 || (received < 0 && errno == ECONNRESET)));
  }
  BOOST_TEST(nfs->status(proc::getattr, root) == NfsStat::ok);
}

BOOST_AUTO_TEST_CASE(a_page_of_a_listing_has_64_kib_whatever_is_asked) {
  for (int i = 0; i < 400; ++i) {
    write_file(exported / fmt::format("{:0200}", i), "");
  }
  serve_capped();
  Nfs tcp(daemon->tcp_url());  // On RDMA, the Reply chunk would bound it too.
  const auto is_full = [](const auto& page) {
    const size_t size = xdr::size_of(page->always, page->ok);
    return size > (63 << 10) && size <= (64 << 10) && !page->ok.eof;
  };
  BOOST_TEST(is_full(tcp.call(proc::readdir, {root, 0, 0, UINT32_MAX})));
  BOOST_TEST(is_full(tcp.call(proc::readdirplus, {root, 0, 0, UINT32_MAX, UINT32_MAX})));
}

BOOST_AUTO_TEST_CASE(a_name_has_255_bytes) {
  serve_capped();
  const Where longest{root, std::string(255, 'n')};
  const Handle file = nfs->create(root, longest.name);
  const std::string before = snapshot(exported);
  for (const size_t size : {256, 1'000'000}) {
    const Where where{root, std::string(size, 'n')};
    for (const NfsStat status :
         {nfs->status(proc::lookup, where), nfs->status(proc::create, {where}),
          nfs->status(proc::mkdir, {where}), nfs->status(proc::mknod, {where}),
          nfs->status(proc::symlink, {where, {}, {bytes("x")}}),
          nfs->status(proc::link, {file, where}), nfs->status(proc::rename, {longest, where}),
          nfs->status(proc::rename, {where, longest}), nfs->status(proc::remove, where),
          nfs->status(proc::rmdir, where)}) {
      BOOST_TEST(status == NfsStat::nametoolong);
    }
  }
  BOOST_TEST(snapshot(exported) == before);
}

BOOST_AUTO_TEST_CASE(a_target_has_4095_bytes) {
  serve_capped();
  const auto link = [&](size_t size) {
    return nfs->status(proc::symlink, {{root, "link"}, {}, {bytes(std::string(size, 't'))}});
  };
  BOOST_TEST(link(4096) == NfsStat::nametoolong);
  BOOST_TEST(link(1'000'000) == NfsStat::nametoolong);
  BOOST_TEST(link(4095) == NfsStat::ok);
  BOOST_TEST(nfs->call(proc::readlink, nfs->find(root, "link"))->ok.data.bytes.size() == 4095U);
}

BOOST_AUTO_TEST_CASE(a_mount_path_has_1024_bytes_and_a_handle_64) {
  serve_capped();
  std::string path = exported;
  path.resize(1024, '/');
  BOOST_TEST(nfs->mount_status(path) == NfsStat::ok);
  BOOST_TEST((send(proc::mnt, path + "/") == Code::garbage_args));
  BOOST_TEST((send(proc::umnt, path + "/") == Code::garbage_args));
  BOOST_TEST((send(proc::getattr, std::string(64, 'h')) == Code::ok));
  BOOST_TEST((send(proc::getattr, std::string(65, 'h')) == Code::garbage_args));
}

BOOST_AUTO_TEST_CASE(a_length_is_not_believed) {
  serve_capped();
  for (const uint32_t length : {1U << 30, UINT32_MAX}) {
    BOOST_TEST((send(proc::mnt, length) == Code::garbage_args));
    BOOST_TEST((send(proc::getattr, length) == Code::garbage_args));
    BOOST_TEST((send(proc::lookup, Claim{root, length}) == Code::garbage_args));
  }
}

BOOST_AUTO_TEST_CASE(times_are_clamped_to_1970_and_2106) {
  const Scratch wide("/dev/shm");  // Not every disk can hold these.
  write_file(wide.exported / "file", "");
  const std::array<timespec, 2> times{{{-5, 0}, {int64_t{UINT32_MAX} + 5, 0}}};
  must(::utimensat(AT_FDCWD, (wide.exported / "file").c_str(), times.data(), 0));
  serve_all({{wide.exported}});
  const Attributes found = nfs->attributes(nfs->find(nfs->mount(wide.exported), "file"));
  BOOST_TEST(found.atime.seconds == 0U);
  BOOST_TEST(found.mtime.seconds == UINT32_MAX);
}

BOOST_AUTO_TEST_CASE(a_credential_has_16_groups_and_a_name_of_255_bytes) {
  serve_capped();
  const auto verdict = [&](size_t name, size_t groups) {
    const LooseAuthSys ids{.machine_name = std::string(name, 'm'),
                           .gids = std::vector<uint32_t>(groups)};
    Credential credential{AuthFlavor::sys, std::vector<std::byte>(xdr::size_of(ids))};
    xdr::Encoder encoder(credential.body);
    encoder(ids);
    return nfs->client().call(proc::getattr, root, {.credential = &credential}).status();
  };
  BOOST_TEST(verdict(255, 16).ok());
  BOOST_TEST((verdict(256, 16).auth == AuthStat::badcred));
  BOOST_TEST((verdict(255, 17).auth == AuthStat::badcred));
}

BOOST_AUTO_TEST_CASE(the_session_program_keeps_to_its_bounds) {
  serve_capped();
  const std::string name(255, 'n');
  const auto serials = [](size_t count) { return LooseSerials{0, std::vector<uint64_t>(count)}; };
  const auto bind = [&](const LooseBind& arguments) { return send(rpc::session::bind, arguments); };
  const auto fence = [&](size_t count) {
    return send(rpc::session::fence, LooseFence{.serial = 2, .xids = std::vector<uint32_t>(count)});
  };
  BOOST_TEST((bind({.host_name = name + "n"}) == Code::garbage_args));
  BOOST_TEST((bind({.path = name + "n"}) == Code::garbage_args));
  BOOST_TEST((bind({.serials = serials(513)}) == Code::garbage_args));
  BOOST_TEST((bind({.host_name = name, .path = name, .serials = serials(512)}) == Code::ok));
  BOOST_TEST((fence(129) == Code::garbage_args));
  BOOST_TEST((fence(128) == Code::ok));
}

BOOST_AUTO_TEST_CASE(a_path_has_64_connections_and_a_session_256) {
  serve_capped();
  const Path widest{.url = daemon->tcp_url(), .connections = 64};
  Session session({widest, widest, widest});
  BOOST_CHECK_THROW(session.add_path({.url = widest.url, .connections = 65}), InvalidArgument);
  session.add_path(widest);
  BOOST_CHECK_THROW(session.add_path({.url = widest.url}), Error);
}

BOOST_AUTO_TEST_CASE(a_mount_without_descriptors_is_cut_short_and_not_refused) {
  make_directory(exported / "below");
  serve_capped();
  const MountPath path{exported / "below"};
  const rlim_t usual = limit(RLIMIT_NOFILE, 3);
  BOOST_TEST((nfs->client().call(proc::mnt, path).status().code == Code::connection_lost));
  limit(RLIMIT_NOFILE, usual);
  BOOST_TEST(nfs->mount_status(path.value) == NfsStat::ok);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmarpc::nfs3::test
