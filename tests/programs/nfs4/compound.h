// A COMPOUND as a client sees it: the operations that it sends, and the results that it gets.
#pragma once

#include <any>
#include <memory>
#include <ostream>

#include "programs/nfs4/protocol/operations.h"
#include "rdmarpc/caller.h"

namespace rdmarpc::nfs4 {

std::ostream& operator<<(std::ostream& out, Stat status);

namespace test {

using Data = std::vector<std::byte>;
using Handle = std::vector<std::byte>;

inline Bytes bytes(std::string_view text) { return std::as_bytes(std::span(text)); }
inline std::string text(Bytes data) {
  return {reinterpret_cast<const char*>(data.data()), data.size()};
}

template <class... T>
Data encoded(const T&... values) {
  Data data;
  append_xdr(data, [&](xdr::Encoder& encoder) { encoder(values...); });
  return data;
}

/// The values must be in the order of their attributes' numbers.
template <class... T>
AttributeList attributes(Bitmap present, const T&... values) {
  return {present, encoded(values...)};
}

/// A list of operations, which owns all of their arguments.
class Request {
 public:
  template <class A, class R>
  Request& add(const Operation<A, R>& which, const std::type_identity_t<A>& arguments = {}) {
    if constexpr (std::same_as<A, ReadArguments>) {
      bulk_results_.push_back(arguments.count);
    } else if constexpr (std::same_as<R, xdr::Bulk>) {
      bulk_results_.push_back(longest_link);
    }
    return add_encoded(which.number, &arguments, [](xdr::Encoder& encoder, const void* value) {
      encoder(*static_cast<const A*>(value));
    });
  }
  /// The arguments are XDR already, or are meant to be malformed.
  Request& add_raw(uint32_t number, Bytes arguments = {});
  Request& add(const Request& more);
  Request& putfh(const Handle& file) { return add(op::putfh, {{file}}); }

  /// On RDMA, this offers a Write chunk for the first READ or READLINK.
  xdr::Extent max_results() const;
  /// Writes the count and the operations.
  static void transcode(xdr::Encoder& encoder, const Request& self);

 private:
  static constexpr size_t longest_link = 4096;

  struct Part {
    Data stream;
    std::optional<Data> bulk{};
  };

  Request& add_encoded(uint32_t number, const void* arguments,
                       void (*encode)(xdr::Encoder&, const void*));

  std::vector<Part> parts_;
  std::vector<size_t> bulk_results_;
  uint32_t count_ = 0;
};

/// Starts with a PUTFH.
inline Request at(const Handle& file) { return Request().putfh(file); }
/// Starts with a PUTROOTFH, and a LOOKUP of each name.
Request at_path(std::string_view path);

/// Views within the results last as long as this or a copy of it.
class Reply {
 public:
  struct Entry {
    uint32_t number = 0;
    Stat status = Stat::ok;
    /// It is empty for a failure that has no results.
    std::any results{};
  };

  /// Throws Error unless the decoder holds exactly one well-formed reply. `owner` keeps the bytes.
  Reply(xdr::Decoder decoder, std::shared_ptr<const void> owner);

  /// Throws Refused unless the `nth` operation of that kind has results.
  template <class A, class R>
  const R& operator()(const Operation<A, R>& which, size_t nth = 0) const {
    return std::any_cast<const R&>(find(which.number, nth));
  }
  /// Throws Refused unless every operation has succeeded.
  const Reply& check() const;

  Stat status = Stat::ok;
  std::vector<Entry> entries;
  /// The reply as it came, without the data in Write chunks.
  Data stream;

 private:
  const std::any& find(uint32_t number, size_t nth) const;

  std::shared_ptr<const void> owner_;
};

/// The server has answered with an error.
class Refused : public Error {
 public:
  explicit Refused(const Reply& reply);

  Stat status;
};

/// The call itself has failed.
class Unanswered : public Error {
 public:
  explicit Unanswered(const Status& given) : Error(given.message()), code(given.code) {}

  Status::Code code;
};

/// The arguments of the procedure COMPOUND.
struct CompoundArguments {
  std::string tag{};
  uint32_t minor_version = newest_minor_version;
  Request operations{};
};

/// Throws Unanswered.
Reply send_compound(const Caller& server, const CompoundArguments& arguments,
                    const CallOptions& options = {});
/// Sends the call, and ignores whatever becomes of it. It must have no Bulk data.
void post_compound(const Caller& server, const CompoundArguments& arguments,
                   const CallOptions& options = {});

}  // namespace test
}  // namespace rdmarpc::nfs4
