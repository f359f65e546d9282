#include "svc/calls/typed_results.h"

#include <fmt/core.h>

#include <boost/core/demangle.hpp>

#include "rpc/message.h"
#include "xprt/request.h"

namespace rdmarpc::svc {
namespace {

using detail::XdrKind;
using detail::XdrType;
using detail::XdrValue;

/// Walks a type, and takes a value for each of its parts. Each step returns whether to go on.
class Converter {
 public:
  Converter(std::span<const XdrValue> values, xdr::Encoder& encoder)
      : rest_(values), encoder_(encoder) {}

  Conversion run(const XdrType& type) {
    if (put(type) && !rest_.empty()) {
      refuse("there are too many values");
    }
    return std::move(result_);
  }

 private:
  bool put(const XdrType& type) {
    if (type.kind == XdrKind::structure) {
      return put_parts(type, type.length);
    }
    if (rest_.empty() || rest_.front().type->kind == XdrKind::end) {
      return refuse("there is no value for " + type_name(type));
    }
    const XdrValue& value = take();
    switch (type.kind) {
      case XdrKind::int32:
        return put_number<int32_t>(value, type);
      case XdrKind::uint32:
        return put_number<uint32_t>(value, type);
      case XdrKind::int64:
        return put_number<int64_t>(value, type);
      case XdrKind::uint64:
        return put_number<uint64_t>(value, type);
      case XdrKind::float32:
        return put_number<float>(value, type);
      case XdrKind::float64:
        return put_number<double>(value, type);
      case XdrKind::boolean:
        return put_number<bool>(value, type);
      case XdrKind::vector:
      case XdrKind::optional:
        return put_elements(value, type);
      case XdrKind::transcoded:
        return put_object(value, type);
      default:
        return put_bytes(value, type);
    }
  }

  bool put_parts(const XdrType& type, size_t times) {
    for (size_t i = 0; i < times; ++i) {
      if (!std::ranges::all_of(type.parts, [this](XdrType::Part part) { return put(part()); })) {
        return false;
      }
    }
    return true;
  }

  template <class T>
  bool put_number(const XdrValue& value, const XdrType& type) {
    const XdrType& given = *value.type;
    if (given.kind > XdrKind::boolean || (given.is_enum && type.is_enum && given.id != type.id)) {
      return mismatch(value, type);
    }
    const auto put_one = [&]<class N>(const N& number) {
      if constexpr (std::is_arithmetic_v<N>) {
        if (const std::optional<T> converted = detail::convert_number<T>(number)) {
          encoder_(*converted);
          return true;
        }
        return refuse(fmt::format("{} does not fit {}", number, type_name(type)));
      } else {
        return mismatch(value, type);
      }
    };
    return std::visit(put_one, value.content);
  }

  bool put_bytes(const XdrValue& value, const XdrType& type) {
    const XdrKind given = value.type->kind;
    const bool is_fixed = type.kind == XdrKind::fixed_opaque;
    if (is_fixed ? given != type.kind : given != XdrKind::opaque && given != XdrKind::bulk) {
      return mismatch(value, type);
    }
    const Bytes bytes = std::get<Bytes>(value.content);
    if (is_fixed ? bytes.size() != type.length : bytes.size() > type.length) {
      return refuse(fmt::format("{} bytes do not fit a length of {}", bytes.size(), type.length));
    }
    if (is_fixed) {
      encoder_(xdr::Raw{bytes});
    } else if (type.kind == XdrKind::bulk) {
      encoder_(xdr::Bulk{bytes});
    } else {
      encoder_(xdr::Opaque{bytes});
    }
    return true;
  }

  bool put_elements(const XdrValue& value, const XdrType& type) {
    if (value.type->kind != type.kind) {
      return mismatch(value, type);
    }
    const uint64_t count = std::get<uint64_t>(value.content);
    if (count > type.length) {
      return refuse(fmt::format("{} elements do not fit a length of {}", count, type.length));
    }
    encoder_(static_cast<uint32_t>(count));
    return put_parts(type, count) && (take().type->kind == XdrKind::end || mismatch(value, type));
  }

  bool put_object(const XdrValue& value, const XdrType& type) {
    if (value.type->id != type.id) {
      return mismatch(value, type);
    }
    const auto& object = std::get<XdrValue::Object>(value.content);
    object.encode(encoder_, object.address);
    return true;
  }

  const XdrValue& take() {
    const XdrValue& value = rest_.front();
    rest_ = rest_.subspan(1);
    return value;
  }

  bool mismatch(const XdrValue& value, const XdrType& type) {
    const auto hides_parts = [](const XdrType& each) {
      return each.kind == XdrKind::transcoded || each.kind == XdrKind::raw;
    };
    if (hides_parts(type) || hides_parts(*value.type)) {
      result_.verdict = Conversion::Verdict::undecided;
      return false;
    }
    return refuse(fmt::format("{} is no {}", type_name(*value.type), type_name(type)));
  }

  bool refuse(std::string reason) {
    result_ = {Conversion::Verdict::refused, std::move(reason)};
    return false;
  }

  std::span<const XdrValue> rest_;
  xdr::Encoder& encoder_;
  Conversion result_;
};

}  // namespace

Conversion convert(std::span<const XdrValue> values, const XdrType& type, xdr::Encoder& encoder) {
  return Converter(values, encoder).run(type);
}

bool holds_results(std::span<const xdr::Piece> reply, const xdr::Encoder& encoder,
                   const detail::ResultType& type) {
  std::vector<std::byte> message(xprt::message_size(reply));
  std::byte* end = message.data();
  for (const xdr::Piece& piece : reply) {
    end = xprt::copy_piece(piece, end);
  }
  xdr::Decoder decoder(Bytes(message).subspan(rpc::reply_header_size));
  xdr::Encoder again({});
  return type.copy(decoder, again) && decoder.rest().empty() && encoder.resembles(again);
}

std::string type_name(const XdrType& type) { return boost::core::demangle(type.id.name()); }

}  // namespace rdmarpc::svc
