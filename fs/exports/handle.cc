#include "fs/exports/handle.h"

#include <sodium.h>

namespace rdmarpc::fs {
namespace {

constexpr uint32_t format_version = 1;
constexpr uint32_t head_size = 20;
constexpr uint32_t hash_size = 12;
static_assert(head_size + FileId::max_tag + hash_size == Handle::max_size);

struct Head {
  uint32_t form = 0;  ///< The version, and the tag's kind and type: 8, 8 and 16 bits.
  uint64_t export_id = 0;
  uint64_t inode = 0;
};

std::optional<Head> head_of(const Handle& handle) {
  Head head;
  if (handle.size < head_size + hash_size || !xdr::Decoder(handle.bytes())(head) ||
      head.form >> 24 != format_version) {
    return std::nullopt;
  }
  return head;
}

const unsigned char* chars(const void* data) { return static_cast<const unsigned char*>(data); }

}  // namespace

uint64_t export_id_for(std::string_view path) {
  std::array<unsigned char, 16> digest{};
  crypto_generichash(digest.data(), digest.size(), chars(path.data()), path.size(), nullptr, 0);
  uint64_t id = 0;
  xdr::Decoder{std::as_bytes(std::span(digest))}(id);
  return id;
}

std::optional<uint64_t> export_id_of(const Handle& handle) {
  const std::optional<Head> head = head_of(handle);
  return head ? std::optional(head->export_id) : std::nullopt;
}

uint8_t claimed_kind_of(const Handle& handle) { return std::to_integer<uint8_t>(handle.data[1]); }

FileId claimed_file_of(const Handle& handle) {
  Head head;
  xdr::Decoder{handle.bytes()}(head);
  const Bytes tag = handle.bytes().subspan(head_size, handle.size - head_size - hash_size);
  FileId id{.inode = head.inode,
            .kind = static_cast<uint8_t>(head.form >> 16 & 0xff),
            .tag_type = static_cast<uint16_t>(head.form),
            .tag_size = static_cast<uint8_t>(tag.size())};
  std::ranges::copy(tag, id.tag.begin());
  return id;
}

HandleSigner::HandleSigner(const Key& key, uint64_t export_id, const FileId& root)
    : export_id_(export_id) {
  const Handle body = unsigned_handle(root);
  crypto_generichash(key_.data(), key_.size(), chars(body.data.data()), body.size,
                     key.secret.data(), key.secret.size());
}

Handle HandleSigner::unsigned_handle(const FileId& id) const {
  Handle handle;
  const uint32_t form = format_version << 24 | static_cast<uint32_t>(id.kind) << 16 | id.tag_type;
  xdr::Encoder(handle.data)(Head{form, export_id_, id.inode});
  std::memcpy(&handle.data[head_size], id.tag.data(), id.tag_size);
  handle.size = head_size + id.tag_size;
  return handle;
}

std::array<unsigned char, 16> HandleSigner::hash(Bytes body) const {
  std::array<unsigned char, 16> result{};
  crypto_shorthash_siphashx24(result.data(), chars(body.data()), body.size(), key_.data());
  return result;
}

Handle HandleSigner::sign(const FileId& id) const {
  Handle handle = unsigned_handle(id);
  std::memcpy(&handle.data[handle.size], hash(handle.bytes()).data(), hash_size);
  handle.size += hash_size;
  return handle;
}

std::optional<FileId> HandleSigner::verify(const Handle& handle) const {
  if (!head_of(handle)) {
    return std::nullopt;
  }
  const Bytes body = handle.bytes().first(handle.size - hash_size);
  if (sodium_memcmp(hash(body).data(), &handle.data[body.size()], hash_size) != 0) {
    return std::nullopt;
  }
  return claimed_file_of(handle);
}

}  // namespace rdmarpc::fs
