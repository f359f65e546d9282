#include "tests/programs/nfs4/compound.h"

#include <fmt/core.h>

#include <ranges>

namespace rdmarpc::nfs4 {

std::ostream& operator<<(std::ostream& out, Stat status) {
  return out << "status " << static_cast<uint32_t>(status);
}

namespace test {
namespace {

// An ACL or an extended attribute may take 64 KiB.
constexpr size_t room_for_other_results = 96 << 10;

struct KnownOperation {
  std::string_view name = "ILLEGAL";
  std::any (*decode)(xdr::Decoder&, Stat) = nullptr;
};

template <class R>
std::any decode_results(xdr::Decoder& decoder, Stat status) {
  R results{};
  if constexpr (requires { results.denied; }) {
    if (status == Stat::denied) {
      decoder(results.denied);
      return results;
    }
  }
  if (failed(status)) {
    return {};
  }
  decoder(results);
  return results;
}

const KnownOperation& known_operation(uint32_t number) {
  static const auto table = [] {
    std::array<KnownOperation, operation_limit> made{};
    for_each_operation([&]<class A, class R>(const Operation<A, R>& which) {
      made.at(which.number) = {which.name, decode_results<R>};
    });
    return made;
  }();
  return table.at(number < operation_limit ? number : 0);
}

/// Keeps the decoder, with its Write chunks, for the Reply.
struct Undecoded {
  static void transcode(xdr::Encoder& stream, const Undecoded& /*self*/) { stream.fail(); }
  static void transcode(xdr::Decoder& stream, Undecoded& self) { self.decoder = stream; }

  std::optional<xdr::Decoder> decoder;
};

Procedure<CompoundArguments, Undecoded> procedure_for(const CompoundArguments& arguments) {
  return {nfs_program, nfs_version, compound_procedure, "COMPOUND",
          arguments.operations.max_results()};
}

std::string failure_text(const Reply& reply) {
  return fmt::format(
      "{}: status {}",
      reply.entries.empty() ? "COMPOUND" : known_operation(reply.entries.back().number).name,
      static_cast<uint32_t>(reply.status));
}

}  // namespace

Request& Request::add_encoded(uint32_t number, const void* arguments,
                              void (*encode)(xdr::Encoder&, const void*)) {
  xdr::Encoder counter({});
  encode(counter, arguments);
  Data space(4 + counter.size());
  std::vector<xdr::Piece> pieces;
  xdr::Encoder encoder(space, &pieces);
  encoder(number);
  encode(encoder, arguments);
  encoder.finish();
  if (!encoder.ok()) {
    throw InvalidArgument("the arguments have no encoding");
  }
  for (const xdr::Piece& piece : pieces) {
    Data data(piece.bytes.begin(), piece.bytes.end());
    if (piece.bulk) {
      // The Bulk writes its length again.
      parts_.back().stream.resize(parts_.back().stream.size() - 4);
      parts_.back().bulk = std::move(data);
    } else {
      parts_.push_back({std::move(data)});
    }
  }
  ++count_;
  return *this;
}

Request& Request::add_raw(uint32_t number, Bytes arguments) {
  parts_.push_back({encoded(number, xdr::Raw{arguments})});
  ++count_;
  return *this;
}

Request& Request::add(const Request& more) {
  parts_.insert(parts_.end(), more.parts_.begin(), more.parts_.end());
  bulk_results_.insert(bulk_results_.end(), more.bulk_results_.begin(), more.bulk_results_.end());
  count_ += more.count_;
  return *this;
}

xdr::Extent Request::max_results() const {
  xdr::Extent extent{room_for_other_results, 0};
  for (const size_t size : bulk_results_) {
    extent = extent + xdr::Extent{0, xdr::padded(size)};
  }
  return extent;
}

void Request::transcode(xdr::Encoder& encoder, const Request& self) {
  encoder(self.count_);
  for (const Part& part : self.parts_) {
    encoder(xdr::Raw{part.stream});
    if (part.bulk) {
      encoder(xdr::Bulk{*part.bulk});
    }
  }
}

Request at_path(std::string_view path) {
  Request request = Request().add(op::putrootfh);
  for (const auto name : std::views::split(path, '/')) {
    if (!name.empty()) {
      request.add(op::lookup, {name.begin(), name.end()});
    }
  }
  return request;
}

Reply::Reply(xdr::Decoder decoder, std::shared_ptr<const void> owner)
    : stream(decoder.rest().begin(), decoder.rest().end()), owner_(std::move(owner)) {
  uint32_t count = 0;
  decoder(status, xdr::Opaque{}, count);
  bool has_failed = false;
  for (Entry entry; entries.size() < count && !has_failed && decoder(entry.number, entry.status);) {
    has_failed = failed(entry.status);
    const KnownOperation& known = known_operation(entry.number);
    if (known.decode == nullptr && (entry.number != illegal_operation || !has_failed)) {
      decoder.fail();
    }
    entry.results = known.decode != nullptr ? known.decode(decoder, entry.status) : std::any();
    if (entry.number == op::setattr.number && has_failed) {
      decoder(Bitmap());
    }
    entries.push_back(entry);
  }
  if (!decoder.ok() || !decoder.rest().empty() || entries.size() != count ||
      (count != 0 && entries.back().status != status)) {
    throw Error("the reply is malformed at " + failure_text(*this));
  }
}

const Reply& Reply::check() const {
  if (failed(status)) {
    throw Refused(*this);
  }
  return *this;
}

const std::any& Reply::find(uint32_t number, size_t nth) const {
  for (const Entry& entry : entries) {
    if (entry.number == number && entry.results.has_value() && nth-- == 0) {
      return entry.results;
    }
  }
  throw Refused(*this);
}

Refused::Refused(const Reply& reply) : Error(failure_text(reply)), status(reply.status) {}

Reply send_compound(const Caller& server, const CompoundArguments& arguments,
                    const CallOptions& options) {
  const auto result = std::make_shared<Result<Undecoded>>(
      server.call(procedure_for(arguments), arguments, options));
  if (!*result) {
    throw Unanswered(result->status());
  }
  return {result->value().decoder.value(), result};
}

void post_compound(const Caller& server, const CompoundArguments& arguments,
                   const CallOptions& options) {
  server.call_async(
      procedure_for(arguments), arguments, [](const Result<Undecoded>& /*result*/) {}, options);
}

}  // namespace test
}  // namespace rdmarpc::nfs4
