// The server of NFS version 4, with a new RAM disk and two new clients for each input. The input is
// a series of COMPOUNDs, whose SEQUENCE and filehandles are filled in so that their operations run.
// Each reply must be well formed, a replay must get the same one, and all state must end with its
// client.
#include <filesystem>

#include "rdmarpc/log.h"
#include "rdmarpc/nfs4.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/script.h"
#include "tests/programs/nfs4/client.h"

namespace rdmarpc::fuzz {
namespace {

using namespace nfs4;
using namespace std::chrono_literals;
using nfs4::test::Handle;
using nfs4::test::Nfs4;
using nfs4::test::Reply;
using nfs4::test::Request;

constexpr size_t max_compounds = 12;
constexpr size_t max_operations = 12;

enum Flag : uint8_t {
  second_client = 0x01,
  minor_version_1 = 0x02,
  cache_this = 0x04,
  send_twice = 0x08,
  another_user = 0x10,
  without_sequence = 0x20,
};

enum File : uint8_t { none, pseudo_root, export_root, regular, other_regular, link, file_count };

// An input cannot know the server's secrets, so these stand for them wherever they occur. The four
// bytes behind the first choose among the stateids that the client has been given.
constexpr std::string_view stateid_mark = "<<stateid>>:";
constexpr std::string_view session_mark = "<<<<session>>>>:";
constexpr std::string_view client_mark = "<client>";

class StateDirectory {
 public:
  StateDirectory() {
    // Each client's record is flushed, which would take most of the time on a disk.
    path =
        std::filesystem::exists("/dev/shm") ? "/dev/shm" : std::filesystem::temp_directory_path();
    path += "/rdmarpc-fuzz-XXXXXX";
    require(::mkdtemp(path.data()) != nullptr, "a state directory can be made");
  }
  ~StateDirectory() {
    std::error_code ignored;
    std::filesystem::remove_all(path, ignored);
  }

  std::string path;
};

class Rig {
 public:
  Rig() {
    const std::string url = server_.listen("tcp://127.0.0.1:0").to_string();
    for (Nfs4& nfs : clients_) {
      nfs.options.owner = &nfs == clients_.data() ? "first" : "second";
      nfs.options.rpc.transport.spin = 0us;
      nfs.options.on_callback = [](const CallbackArguments& /*callback*/) { return Stat::ok; };
      nfs.connect(url);
    }
  }

  /// With `has_backchannel`, the first client gets delegations, and their recalls take time.
  void begin(bool has_backchannel) {
    const fs::Squash squash = fs::acts_as_callers() ? fs::Squash::none : fs::Squash::all;
    service_.prepare_exports({{.path = "/a/ram",
                               .squash = squash,
                               .secure = false,
                               .backend = fs::BackendKind::memory,
                               .size = 1 << 20}},
                             {"/a/ram"})();
    version4_.emplace(service_, server_, nfs::Version4Options{state_.path, 1h, "domain"});
    for (Nfs4& nfs : clients_) {
      nfs.options.on_callback = nullptr;
      nfs.options.minor_version = newest_minor_version;
      nfs.as(0, 0).start();
    }
    Nfs4& nfs = clients_[0];
    if (has_backchannel) {
      nfs.bind();
    }
    const Handle root = nfs.find("/a/ram");
    const Reply made = nfs.run(test::at(root)
                                   .add(op::create, {FileType::link, {test::bytes("f")}, {}, "l"})
                                   .add(op::getfh));
    files_ = {Handle(),
              nfs.find("/"),
              root,
              nfs.create(root, "f", "content"),
              nfs.create(root, "g"),
              test::handle_in(made)};
    stateids_ = {};
  }

  void run_compound(Script& script) {
    const uint32_t flags = script.number(1);
    Nfs4& nfs = clients_.at(flags & second_client);
    std::vector<Stateid>& stateids = stateids_.at(flags & second_client);
    nfs.options.minor_version = (flags & minor_version_1) != 0 ? 1 : 2;
    nfs.as((flags & another_user) != 0 ? 1000 : 0, 0);
    Request request;
    if (const Handle& saved = files_.at(script.below(file_count)); !saved.empty()) {
      request.putfh(saved).add(op::savefh);
    }
    if (const Handle& current = files_.at(script.below(file_count)); !current.empty()) {
      request.putfh(current);
    }
    for (size_t left = script.below(max_operations); left != 0; --left) {
      const uint32_t number = script.number(1);
      request.add_raw(number, with_secrets(script.bytes(script.number(1) * 4), nfs, stateids));
    }
    if ((flags & without_sequence) == 0) {
      request = nfs.sequenced(request, 0, (flags & cache_this) != 0);
    }
    const Reply reply = nfs.send(request);
    require(reply.status != Stat::serverfault, "the server finds no fault of its own");
    const bool used_slot = !reply.entries.empty() && reply.entries[0].status == Stat::ok;
    if ((flags & without_sequence) == 0 && !used_slot) {
      --nfs.sequences[0];
    } else if ((flags & (without_sequence | cache_this | send_twice)) ==
               (cache_this | send_twice)) {
      const Reply again = nfs.send(request);
      require(again.stream == reply.stream || again.status == Stat::badsession,
              "a replay gets the same reply");
    }
    collect_stateids(reply, stateids);
  }

  void finish() {
    for (const nfs::ClientEntry& client : version4_->clients()) {
      require(version4_->states(client.number, 99).has_value(), "a client's state can be listed");
      version4_->expire(client.number);
    }
    require(version4_->clients().empty(), "every client ends");
    version4_.reset();
    for (const auto& entry : std::filesystem::directory_iterator(state_.path + "/clients")) {
      require(!entry.path().filename().string().starts_with("client-"), "every record goes");
    }
  }

 private:
  static Buffer with_secrets(Bytes given, const Nfs4& nfs, const std::vector<Stateid>& stateids) {
    Buffer bytes(given.begin(), given.end());
    for (size_t at = 0; at < bytes.size(); at += 4) {
      const std::string_view rest(reinterpret_cast<const char*>(&bytes[at]), bytes.size() - at);
      Buffer secret;
      if (rest.starts_with(stateid_mark) && rest.size() >= 16 && !stateids.empty()) {
        const size_t age = std::to_integer<size_t>(bytes[at + 15]) % stateids.size();
        secret = fuzz::encoded(stateids[stateids.size() - 1 - age]);
      } else if (rest.starts_with(session_mark)) {
        secret = fuzz::encoded(nfs.session.session);
      } else if (rest.starts_with(client_mark)) {
        secret = fuzz::encoded(nfs.client_id);
      }
      std::ranges::copy(secret, &bytes[at]);
    }
    return bytes;
  }

  static void collect_stateids(const Reply& reply, std::vector<Stateid>& stateids) {
    for (const Reply::Entry& entry : reply.entries) {
      if (const auto* open = std::any_cast<OpenResults>(&entry.results)) {
        if (open->delegation.type == DelegationType::read) {
          stateids.push_back(open->delegation.stateid);
        }
        stateids.push_back(open->stateid);
      } else if (const auto* lock = std::any_cast<LockResults>(&entry.results)) {
        stateids.push_back(lock->stateid);
      } else if (const auto* other = std::any_cast<Stateid>(&entry.results)) {
        stateids.push_back(*other);
      }
    }
  }

  StateDirectory state_;
  nfs::Service service_{{.state_directory = state_.path}};
  Server server_{{.transport = {.spin = 0us}, .shards = 1, .workers = 2}};
  /// Each input has its own, since nothing else ends the clients that were never confirmed.
  std::optional<nfs::Version4> version4_;
  std::array<Nfs4, 2> clients_;
  std::array<Handle, file_count> files_;
  std::array<std::vector<Stateid>, 2> stateids_;
};

template <class T>
T marked(std::string_view mark, uint32_t behind = 0) {
  const Bytes bytes = test::bytes(mark);
  T value{};
  xdr::Decoder(Buffer(bytes.begin(), bytes.end()) + fuzz::encoded(behind))(value);
  return value;
}

template <class A, class R>
Buffer operation(const Operation<A, R>& which, const std::type_identity_t<A>& arguments = {}) {
  const Buffer bytes = fuzz::encoded(arguments);
  return octets({which.number, bytes.size() / 4}) + bytes;
}

Buffer compound(size_t flags, File saved, File current, const std::vector<Buffer>& operations) {
  Buffer bytes = octets({flags, saved, current, operations.size()});
  for (const Buffer& each : operations) {
    bytes = bytes + each;
  }
  return bytes;
}

std::vector<Buffer> seeds_of_state() {
  using test::locking;
  using test::opening;
  const auto newest = marked<Stateid>(stateid_mark);
  const auto earlier = marked<Stateid>(stateid_mark, 1);
  const auto session = marked<SessionId>(session_mark);
  const auto client = marked<uint64_t>(client_mark);
  const size_t kept = cache_this | send_twice;
  const auto alone = [](const Buffer& only) {
    return compound(without_sequence, none, none, {only});
  };
  const Buffer locked =
      compound(kept, none, regular,
               {operation(op::open, opening()),
                operation(op::lock, locking(current_stateid, LockType::write, 2, 9))});
  const Buffer reading = compound(0, none, regular, {operation(op::open, opening("", share_read))});
  OpenArguments exclusive = opening("new", share_both, share_write);
  exclusive.how.mode = OpenHow::Mode::exclusive_with_attributes;
  OpenArguments truncating = opening("f");
  truncating.how.attributes = test::attributes({Attribute::size}, uint64_t{0});
  OpenArguments delegated = opening("", share_read);
  delegated.claim = {.kind = OpenClaim::Kind::delegated_handle, .delegation = earlier};
  return {
      locked +
          compound(second_client, none, regular,
                   {operation(op::open, opening()),
                    operation(op::lock, locking(current_stateid, LockType::read_and_wait))}) +
          compound(kept, none, regular,
                   {operation(op::lockt),
                    operation(op::lock, {.is_new_owner = false, .stateid = newest})}) +
          compound(0, none, regular,
                   {operation(op::locku, {.stateid = newest}),
                    operation(op::free_stateid, current_stateid)}),
      locked + compound(0, none, export_root, {operation(op::remove, "f")}) +
          compound(0, none, regular,
                   {operation(op::test_stateid, {newest, earlier}),
                    operation(op::write, {newest, 3, Stable::file_sync, {test::bytes("data")}}),
                    operation(op::open_downgrade, {earlier, 0, share_read, 0}),
                    operation(op::close, {0, current_stateid})}),
      reading + compound(0, none, regular,
                         {operation(op::open, delegated), operation(op::delegreturn, earlier)}),
      reading + compound(second_client, none, export_root, {operation(op::open, truncating)}),
      compound(0, none, export_root, {operation(op::open, truncating)}) +
          compound(kept, none, export_root,
                   {operation(op::open, exclusive), operation(op::getfh)}) +
          compound(second_client | another_user, none, export_root,
                   {operation(op::open, opening("new"))}) +
          compound(0, none, regular, {operation(op::open, test::reclaiming())}),
      locked + alone(operation(op::exchange_id, {2, {"first"}})) +
          alone(operation(op::create_session, {client,
                                               2,
                                               2,
                                               test::usual_channel,
                                               test::usual_channel,
                                               {1, {CallbackSecurity{AuthFlavor::sys}}}})) +
          alone(operation(op::bind_conn_to_session, {session, Binding::Direction::back})) +
          compound(0, none, none,
                   {operation(op::backchannel_ctl), operation(op::reclaim_complete)}) +
          alone(operation(op::destroy_session, session)) +
          alone(operation(op::destroy_clientid, client)),
  };
}

std::vector<Buffer> seeds_of_files() {
  using test::attributes;
  const Bitmap readable{
      Attribute::supported_attrs, Attribute::type,    Attribute::change, Attribute::acl,
      Attribute::filehandle,      Attribute::maxname, Attribute::owner,  Attribute::space_free,
      Attribute::time_modify};
  const std::vector<Ace> aces{{Ace::Type::deny, Ace::is_group, 2, "7"},
                              {Ace::Type::allow, 3, 0x67, "EVERYONE@"}};
  return {
      compound(
          0, none, pseudo_root,
          {operation(op::readdir, {0, 0, 999, 999, readable}), operation(op::lookup, "a"),
           operation(op::lookup, "ram"), operation(op::readdir, {0, 0, 999, 999, readable}),
           operation(op::lookupp), operation(op::access, 0x1ff), operation(op::secinfo_no_name),
           operation(op::putpubfh), operation(op::secinfo, "a")}),
      compound(
          cache_this | send_twice, regular, export_root,
          {operation(op::link, "h"), operation(op::savefh), operation(op::rename, {"h", "g"}),
           operation(op::create, {.name = "d", .attributes = attributes({Attribute::acl}, aces)}),
           operation(op::getattr, readable),
           operation(op::create, {.type = FileType::fifo,
                                  .name = "p",
                                  .attributes = attributes({Attribute::mode_umask}, 0666U, 022U)}),
           operation(op::restorefh), operation(op::remove, "l")}),
      compound(cache_this | send_twice, link, regular,
               {operation(op::setattr,
                          {{},
                           attributes({Attribute::size, Attribute::mode, Attribute::owner,
                                       Attribute::time_modify_set},
                                      uint64_t{9000}, 0644U, std::string("0"), true, Time{5, 6})}),
                operation(op::verify, attributes({Attribute::size}, uint64_t{9000})),
                operation(op::read, {{}, 1, 99}), operation(op::commit), operation(op::restorefh),
                operation(op::readlink),
                operation(op::nverify, attributes({Attribute::type}, FileType::regular))}),
      compound(
          0, regular, other_regular,
          {operation(op::copy, {{.to = 5000}}), operation(op::allocate, {{}, 9, 9000}),
           operation(op::deallocate, {{}, 0, 4096}), operation(op::seek, {{}, 0, Content::data}),
           operation(op::seek, {{}, 4096, Content::hole}), operation(op::clone)}),
      compound(0, none, regular,
               {operation(op::setxattr, {.name = "name", .value = "value"}),
                operation(op::getxattr, "name"), operation(op::listxattrs, {0, 99}),
                operation(op::removexattr, "name")}),
  };
}

}  // namespace

void run(Bytes input) {
  set_log_sink([](LogLevel, std::string_view) {});
  static Rig rig;
  Script script(input);
  rig.begin(script.number(1) == 1);
  for (size_t count = 0; count < max_compounds && !script.empty(); ++count) {
    rig.run_compound(script);
  }
  rig.finish();
}

std::vector<Buffer> seeds() {
  std::vector<Buffer> all;
  for (const Buffer& script : seeds_of_state()) {
    all.push_back(octets({1}) + script);
  }
  for (const Buffer& script : seeds_of_files()) {
    all.push_back(octets({0}) + script);
  }
  return all;
}

}  // namespace rdmarpc::fuzz
