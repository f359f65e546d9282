// Typed XDR, with a type that has one of everything.
#include <optional>

#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/script.h"

namespace rdmarpc::fuzz {
namespace {

enum class Colour : uint32_t { red, green };

struct Node {
  int32_t value = 0;
  std::unique_ptr<Node> next;
};

struct Tree {
  std::vector<Tree> children;
};

struct Choice {
  uint32_t arm = 0;
  xdr::Bulk data;
  xdr::Bounded<std::string, 5> name;

  static void transcode(auto& stream, auto& self) {
    stream(self.arm);
    if (self.arm == 0) {
      stream(self.data);
    } else if (self.arm == 1) {
      stream(self.name, xdr::NoBulk{});
    } else {
      stream.fail();
    }
  }
};

struct Everything {
  std::vector<Choice> choices;
  std::optional<uint64_t> hyper;
  Node list;
  Tree tree;
  bool flag = false;
  Colour colour = Colour::red;
  double real = 0;
  std::string_view text;
  xdr::Opaque opaque;
  std::vector<std::byte> owned;
  std::array<std::byte, 3> fixed{};
  std::array<uint32_t, 2> pair{};
  xdr::Bounded<std::vector<float>, 3> few;
  xdr::Raw rest;
};

}  // namespace

void run(Bytes input) {
  Script script(input);
  const uint32_t shape = script.number(2);
  const uint32_t at = script.number(1);
  const uint32_t size = script.number(1);
  const Bytes message = script.bytes(input.size());
  const Bytes tail = message.subspan(std::min<size_t>(at, message.size()));
  const Bytes chunks[] = {tail.first(std::min<size_t>(size, tail.size())), tail};
  const size_t chunk_count = shape % 3;

  Everything value;
  xdr::Decoder decoder(
      message, std::span(chunks).first(chunk_count),
      (shape & 0x100) != 0 ? xdr::Decoder::Chunks::write : xdr::Decoder::Chunks::read);
  if (!decoder(value) || !decoder.complete()) {
    return;
  }
  const Buffer bytes = encoded(value);
  require(chunk_count != 0 || bytes.size() == xdr::padded(message.size()), "the size is kept");
  Everything again;
  require(xdr::Decoder(bytes)(again) && encoded(again) == bytes, "a value survives a round trip");

  Buffer cramped(bytes.size() / 2);
  xdr::Encoder encoder(cramped);
  encoder(value);
  require(encoder.overflowed() && encoder.size() == bytes.size(), "an overflow is noticed");
}

std::vector<Buffer> seeds() {
  const Buffer data(5);
  Everything value{
      .choices = {{.data = {data}}, {.arm = 1, .name = {"name"}}}, .hyper = 1, .text = "text"};
  value.list.next = std::make_unique<Node>();
  value.tree.children.resize(2);
  // The second has a Read chunk on the first Bulk.
  return {octets({0, 0, 0, 0}) + encoded(value), octets({0, 1, 12, 5}) + encoded(value)};
}

}  // namespace rdmarpc::fuzz
