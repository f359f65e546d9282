#include "tests/programs/nfs4/client.h"

#include <thread>

namespace rdmarpc::nfs4::test {
namespace {

struct CallbackReply {
  static void transcode(auto& stream, auto& self) {
    stream(self.status, std::string(), uint32_t{2}, uint32_t{CallbackArguments::sequence_operation},
           Stat{Stat::ok}, self.sequence.session, self.sequence.sequence, self.sequence.slot,
           uint32_t{}, uint32_t{}, self.operation, self.status);
  }

  Stat status = Stat::ok;
  SequenceArguments sequence{};
  CallbackArguments::Operation operation{};
};

Program make_callback_program(std::function<Stat(const CallbackArguments&)> on_callback) {
  const Procedure<CallbackArguments, CallbackReply> compound{
      callback_program, 1, compound_procedure, "CB_COMPOUND", {256, 0}, true};
  Program program("nfs4-callback", callback_program, 1);
  program.add(compound, [answer = std::move(on_callback)](const CallbackArguments& arguments) {
    return CallbackReply{answer(arguments), arguments.sequence, arguments.operation};
  });
  return program;
}

}  // namespace

OpenArguments opening(const std::string& name, uint32_t access, uint32_t deny,
                      const std::string& owner) {
  OpenArguments arguments{.access = access, .deny = deny, .owner = {0, {owner}}};
  if (name.empty()) {
    arguments.claim.kind = OpenClaim::Kind::handle;
  } else {
    arguments.claim.name = name;
    arguments.how = {.creates = true, .attributes = attributes({Attribute::mode}, 0666U)};
  }
  return arguments;
}

OpenArguments reclaiming(uint32_t access, uint32_t deny, const std::string& owner) {
  OpenArguments arguments = opening("", access, deny, owner);
  arguments.claim.kind = OpenClaim::Kind::previous;
  return arguments;
}

LockArguments locking(const Stateid& open, LockType type, uint64_t offset, uint64_t length,
                      const std::string& owner) {
  return {type, false, offset, length, true, open, {0, {owner}}};
}

Handle handle_in(const Reply& reply, size_t nth) {
  const Bytes handle = reply(op::getfh, nth).value.bytes;
  return {handle.begin(), handle.end()};
}

Nfs4& Nfs4::connect(const std::string& url) {
  connection.reset();
  const auto client = std::make_shared<rdmarpc::Client>(url, options.rpc);
  if (options.on_callback) {
    client->add(make_callback_program(options.on_callback));
  }
  connection = client;
  return *this;
}

Nfs4& Nfs4::as(uint32_t uid, uint32_t gid, const std::vector<uint32_t>& groups) {
  AuthSys ids{.uid = uid, .gid = gid, .gid_count = static_cast<uint32_t>(groups.size())};
  std::ranges::copy(groups, ids.gids.begin());
  options.rpc.credential = Credential::sys(ids);
  return *this;
}

Request Nfs4::exchange_id() const {
  return Request().add(op::exchange_id, {options.verifier, {options.owner}});
}

Request Nfs4::create_session(uint32_t sequence) const {
  const Channel back{.max_request = 4096, .max_response = 4096, .max_operations = 2, .slots = 1};
  const uint32_t flags = options.on_callback ? CreateSessionArguments::binds_backchannel : 0;
  const CallbackTerms terms{callback_program, {CallbackSecurity{}}};
  return Request().add(op::create_session, {client_id, sequence, flags, options.fore, back, terms});
}

Nfs4& Nfs4::establish() {
  const ExchangeResults given = send(exchange_id())(op::exchange_id);
  client_id = given.client_id;
  session = send(create_session(given.sequence))(op::create_session);
  sequences.clear();
  return *this;
}

Nfs4& Nfs4::start() {
  establish().complete_reclaim();
  return *this;
}

void Nfs4::complete_reclaim() { run(Request().add(op::reclaim_complete, false)); }

void Nfs4::bind() {
  send(Request().add(op::bind_conn_to_session, {session.session, Binding::Direction::both}))
      .check();
}

Request Nfs4::sequenced(const Request& operations, uint32_t slot, bool cache_this) {
  return Request()
      .add(op::sequence, {session.session, ++sequences[slot], slot, slot, cache_this})
      .add(operations);
}

CallOptions Nfs4::call_options() const {
  return {.timeout = options.timeout, .credential = &options.rpc.credential};
}

Reply Nfs4::send(const Request& request) const {
  return send_compound(*connection, {"", options.minor_version, request}, call_options());
}

void Nfs4::post(const Request& request) const {
  post_compound(*connection, {"", options.minor_version, request}, call_options());
}

Reply Nfs4::once(const Request& operations, bool cache_this) {
  Reply reply = send(sequenced(operations, 0, cache_this));
  if (reply.entries.empty() || failed(reply.entries.front().status)) {
    --sequences[0];
  }
  return reply;
}

Reply Nfs4::call(const Request& operations) {
  const auto deadline = std::chrono::steady_clock::now() + options.timeout;
  while (true) {
    Reply reply = once(operations);
    if (reply.status != Stat::delay || std::chrono::steady_clock::now() > deadline) {
      return reply;
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
}

Handle Nfs4::find(std::string_view path) { return handle_in(run(at_path(path).add(op::getfh))); }

Handle Nfs4::find(const Handle& directory, const std::string& name) {
  return handle_in(run(at(directory).add(op::lookup, name).add(op::getfh)));
}

Handle Nfs4::make_directory(const Handle& parent, const std::string& name, uint32_t mode) {
  const CreateArguments wanted{.name = name, .attributes = attributes({Attribute::mode}, mode)};
  return handle_in(run(at(parent).add(op::create, wanted).add(op::getfh)));
}

Opened Nfs4::open(const Handle& where, const OpenArguments& arguments) {
  const Reply reply = run(at(where).add(op::open, arguments).add(op::getfh));
  return {handle_in(reply), reply(op::open).stateid, reply(op::open).delegation};
}

Handle Nfs4::create(const Handle& directory, const std::string& name, std::string_view content) {
  const Opened made = open(directory, opening(name, share_both, 0, "creator"));
  if (!content.empty()) {
    write(made, content);
  }
  close(made);
  return made.file;
}

void Nfs4::close(const Opened& open) { run(at(open.file).add(op::close, {0, open.stateid})); }

Opened Nfs4::lock(const Handle& file, const LockArguments& arguments) {
  return {file, run(at(file).add(op::lock, arguments))(op::lock).stateid};
}

void Nfs4::write(const Opened& file, std::string_view data, uint64_t offset) {
  const WriteArguments wanted{file.stateid, offset, Stable::unstable, {bytes(data)}};
  if (run(at(file.file).add(op::write, wanted))(op::write).count != data.size()) {
    throw Error("a WRITE was short");
  }
}

std::string Nfs4::read(const Opened& file, uint64_t offset, uint32_t count) {
  return text(run(at(file.file).add(op::read, {file.stateid, offset, count}))(op::read).data.bytes);
}

std::vector<std::string> Nfs4::list(const Handle& directory, uint32_t page_size) {
  std::vector<std::string> names;
  ReaddirArguments next{0, 0, page_size, page_size, {Attribute::type}};
  for (bool eof = false; !eof;) {
    const ReaddirResults page = run(at(directory).add(op::readdir, next))(op::readdir);
    for (const DirectoryEntry& entry : page.entries.items) {
      names.push_back(entry.name);
      next.cookie = entry.cookie;
    }
    next.verifier = page.verifier;
    eof = page.eof;
  }
  std::ranges::sort(names);
  return names;
}

Data Nfs4::attribute(const Handle& file, Attribute which) {
  return run(at(file).add(op::getattr, {which}))(op::getattr).values;
}

}  // namespace rdmarpc::nfs4::test
