#include "tirpc/stream.h"

#include "base/guarded.h"
#include "base/log.h"

namespace rdmarpc::tirpc {
namespace {

constexpr u_int unit = BYTES_PER_XDR_UNIT;
// For a longer copy, glibc uses REP MOVSB. On AMD that is ten times slower when the target lies a
// few bytes further into its page than the source, as a reply's data does against a large malloc().
constexpr size_t longest_copy = 2048;

BoundedLog routine_log;

// Every XDR routine is called through a type that is not its own.
#ifdef __clang__
[[clang::no_sanitize("function")]]
#endif
bool run_unguarded(XDR& stream, const Value& value) {
  // The third argument is for xdr_string, which programs pass as if it took two.
  return value.routine == nullptr || value.routine(&stream, value.object, UINT32_MAX) != FALSE;
}

bool run(XDR& stream, const Value& value) {
  return guarded([&] { return run_unguarded(stream, value); },
                 [](const Error& error) {
                   routine_log(LogLevel::error, "an XDR routine threw: {}", error.what());
                   return false;
                 });
}

template <class T>
T load(const void* object, size_t offset) {
  T value{};
  std::memcpy(static_cast<void*>(&value), static_cast<const char*>(object) + offset, sizeof value);
  return value;
}

bool is_bulk(const Value& value, const char* data, u_int size) {
  if (value.bulk == 0 || value.object == nullptr) {
    return false;
  }
  const auto is_string_at = [&](size_t offset) {
    return load<const char*>(value.object, offset) == data;
  };
  // The length comes first, so that nothing is read beyond a string's pointer.
  const auto is_opaque_at = [&](size_t offset) {
    return load<u_int>(value.object, offset) == size &&
           is_string_at(offset + offsetof(rdmarpc_opaque_, data));
  };
  if (value.bulk == RDMARPC_BULK_WHOLE) {
    return is_string_at(0) || is_opaque_at(0);
  }
  return value.bulk >= RDMARPC_STRING_ ? is_string_at(value.bulk - RDMARPC_STRING_)
                                       : is_opaque_at(value.bulk - RDMARPC_OPAQUE_);
}

/// The encoder takes whole words, and a Bulk with its length. So the last word, or part of one,
/// is held back until it is clear what follows.
class Writer : public XDR {
 public:
  Writer(xdr::Encoder& encoder, const Value& value)
      : XDR{.x_op = XDR_ENCODE, .x_ops = &operations},
        encoder_(encoder),
        start_(encoder.size()),
        value_(value) {}

  /// Ends the stream of a routine that has succeeded.
  Fault finish() {
    const bool is_empty = end_ == 0 || (end_ == unit && std::bit_cast<uint32_t>(held_) == 0);
    flush();
    if (value_.bulk == RDMARPC_BULK_WHOLE && !is_empty) {
      return Fault::not_whole;
    }
    return position_ == end_ ? Fault::none : Fault::rewound;
  }

 private:
  static Writer& of(XDR* stream) { return *static_cast<Writer*>(stream); }

  void flush() { encoder_(xdr::Raw{Bytes(held_).first(std::exchange(held_size_, 0))}); }

  void write(Bytes bytes) {
    for (; position_ < end_ && !bytes.empty(); bytes = bytes.subspan(1)) {
      overwrite(position_++, bytes.front());
    }
    if (!bytes.empty()) {
      append(bytes);
      position_ = end_;
    }
  }

  // A routine that encodes from a cursor may go back to fill in a count.
  void overwrite(size_t position, std::byte byte) {
    if (position >= end_ - held_size_) {
      held_[position - (end_ - held_size_)] = byte;
    } else if (position >= bulk_end_ || position + unit + bulk_size_ < bulk_end_) {
      const size_t offset = start_ + position - (position >= bulk_end_ ? bulk_size_ : 0);
      if (offset < encoder_.space().size()) {
        encoder_.space()[offset] = byte;
      }
    } else {
      // The data of a Bulk is the program's own memory.
      encoder_.fail();
    }
  }

  void append(Bytes bytes) {
    end_ += bytes.size();
    const size_t padding = std::min(padding_, bytes.size());
    padding_ -= padding;
    bytes = bytes.subspan(padding);
    while (!bytes.empty()) {
      if (held_size_ == unit) {
        flush();
      }
      size_t size = std::min((bytes.size() - 1) / unit * unit, longest_copy);
      if (held_size_ == 0 && size != 0) {
        encoder_(xdr::Raw{bytes.first(size)});
      } else {
        size = std::min(bytes.size(), unit - held_size_);
        std::copy_n(bytes.begin(), size, held_.begin() + held_size_);
        held_size_ += size;
      }
      bytes = bytes.subspan(size);
    }
  }

  static bool_t put_long(XDR* stream, const long* value) {
    Writer& self = of(stream);
    const uint32_t word = htonl(static_cast<uint32_t>(*value));
    if (self.held_size_ == unit && self.position_ == self.end_) {
      self.encoder_(self.held_);
      std::memcpy(self.held_.data(), &word, unit);
      self.position_ = self.end_ += unit;
    } else {
      self.write(std::as_bytes(std::span(&word, 1)));
    }
    return TRUE;
  }

  static bool_t put_bytes(XDR* stream, const char* data, u_int size) {
    Writer& self = of(stream);
    const Bytes bytes = std::as_bytes(std::span(data, size));
    if (self.held_size_ == unit && self.position_ == self.end_ && size != 0 &&
        std::bit_cast<uint32_t>(self.held_) == htonl(size) && is_bulk(self.value_, data, size)) {
      self.value_.bulk = 0;
      self.held_size_ = 0;
      self.encoder_(xdr::Bulk{bytes});
      self.bulk_size_ = xdr::padded(size);
      self.bulk_end_ = self.end_ + self.bulk_size_;
      self.padding_ = self.bulk_size_ - size;
      self.position_ = self.end_ += size;
    } else {
      self.write(bytes);
    }
    return TRUE;
  }

  static u_int get_position(XDR* stream) { return static_cast<u_int>(of(stream).position_); }

  static bool_t set_position(XDR* stream, u_int position) {
    static constexpr std::array<std::byte, longest_copy> zeros{};
    Writer& self = of(stream);
    while (self.end_ < position) {
      self.append(Bytes(zeros).first(std::min(position - self.end_, zeros.size())));
    }
    self.position_ = position;
    return TRUE;
  }

  static constexpr xdr_ops operations{
      .x_getlong = [](XDR*, long*) -> bool_t { return FALSE; },
      .x_putlong = put_long,
      .x_getbytes = [](XDR*, char*, u_int) -> bool_t { return FALSE; },
      .x_putbytes = put_bytes,
      .x_getpostn = get_position,
      .x_setpostn = set_position,
      .x_inline = [](XDR*, u_int) -> int32_t* { return nullptr; },
  };

  xdr::Encoder& encoder_;
  /// The routine's position 0 lies at this offset in the encoder's space.
  const size_t start_;
  Value value_;
  std::array<std::byte, unit> held_{};
  size_t held_size_ = 0;
  /// The routine has yet to write this much of a Bulk's padding, which the encoder has already
  /// added.
  size_t padding_ = 0;
  /// The Bulk takes positions up to `bulk_end_`, padding included, but none of the encoder's space.
  size_t bulk_size_ = 0;
  size_t bulk_end_ = 0;
  size_t position_ = 0;
  size_t end_ = 0;
};

/// A Reader works like libtirpc's memory stream, except that the bulk data may come from a Write
/// chunk.
class Reader : public XDR {
 public:
  Reader(const xdr::Decoder& decoder, const Value& value) : XDR{}, start_(decoder), value_(value) {
    const Bytes bytes = decoder.rest();
    xdrmem_create(this, const_cast<char*>(reinterpret_cast<const char*>(bytes.data())),
                  static_cast<u_int>(bytes.size()), XDR_DECODE);
    if (value.bulk != 0) {
      memory_ = x_ops;
      operations_ = *x_ops;
      operations_.x_getbytes = get_bytes;
      x_ops = &operations_;
    }
  }
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;

  /// Tells whether the routine has taken other bytes for the Write chunk's data, or has left that
  /// data out.
  bool missed_chunk() const {
    return value_.bulk != 0 && !start_.chunks().empty() && !start_.chunks().front().empty();
  }

 private:
  static bool_t get_bytes(XDR* stream, char* data, u_int size) {
    Reader& self = *static_cast<Reader*>(stream);
    if (self.padding_ != 0) {
      return std::exchange(self.padding_, 0) == size;
    }
    return is_bulk(self.value_, data, size) ? self.get_bulk(data, size)
                                            : self.memory_->x_getbytes(stream, data, size);
  }

  bool get_bulk(char* data, u_int size) {
    value_.bulk = 0;
    // Only the decoder knows the chunks, so it is brought up to the length that was just read.
    xdr::Decoder decoder = start_;
    for (u_int position = XDR_GETPOS(this); position > unit; position -= unit) {
      decoder(uint32_t{});
    }
    xdr::Bulk bulk;
    if (!decoder(bulk) || bulk.bytes.size() != size) {
      return false;
    }
    std::memcpy(data, bulk.bytes.data(), size);
    padding_ = xdr::padded(size) - size;
    return XDR_SETPOS(this, static_cast<u_int>(start_.rest().size() - decoder.rest().size()));
  }

  const xdr::Decoder& start_;
  Value value_;
  const xdr_ops* memory_ = nullptr;
  xdr_ops operations_{};
  size_t padding_ = 0;
};

}  // namespace

std::string describe(Fault fault, std::string_view what) {
  switch (fault) {
    case Fault::not_whole:
      return fmt::format(
          "the {} are not the one opaque or string that RDMARPC_BULK_WHOLE says; correct the "
          "binding",
          what);
    case Fault::rewound:
      return fmt::format(
          "the XDR routine of the {} returned before the end of what it wrote; move back there "
          "with XDR_SETPOS",
          what);
    case Fault::unread_chunk:
      return fmt::format(
          "the XDR routine did not read the bulk data of the {}; mark the member that the server "
          "marks",
          what);
    default:
      return fmt::format("the XDR routine refused the {}", what);
  }
}

Fault encode(xdr::Encoder& encoder, const Value& value) {
  Writer writer(encoder, value);
  return run(writer, value) ? writer.finish() : Fault::refused;
}

Fault decode(const xdr::Decoder& decoder, const Value& value) {
  Reader reader(decoder, value);
  const bool ok = run(reader, value);
  if (reader.missed_chunk()) {
    return Fault::unread_chunk;
  }
  return ok ? Fault::none : Fault::refused;
}

bool release(const Value& value) {
  XDR stream{.x_op = XDR_FREE};
  return run(stream, value);
}

}  // namespace rdmarpc::tirpc
