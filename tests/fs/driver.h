// Runs the operations of a back end one at a time, with no server.
#pragma once

#include <boost/test/unit_test.hpp>
#include <map>

#include "fs/posix/users/identity.h"
#include "rdmarpc/fs/backend.h"
#include "tests/programs/nfs3/support.h"

namespace rdmarpc::fs {

inline std::ostream& operator<<(std::ostream& out, Errc status) {
  return out << "Errc " << static_cast<int>(status);
}

namespace test {

using nfs3::test::bytes;
using nfs3::test::text;

template <class T>
T value_of(const Result<T>& result) {
  BOOST_REQUIRE_EQUAL(result.error(), Errc::ok);
  return *result;
}

class Driver : public Context {
 public:
  const Credentials& caller() const override { return user; }
  std::span<std::byte> buffer(size_t size) override {
    memory_.assign(size, std::byte{0xee});
    return memory_;
  }
  Task<> allow_blocking() override {
    ++allow_blocking_calls;
    co_return;
  }
  Task<> wait(Callback<void(Waker)> register_waker, IfAbandoned /*if_abandoned*/) override {
    std::promise<void> woken;
    std::future<void> future = woken.get_future();
    register_waker([woken = std::move(woken)]() mutable {
      woken.set_value();
      return true;
    });
    future.get();
    co_return;
  }
  std::stop_token stop_token() const override { return {}; }

  /// Runs one operation, which may ask to block only once.
  template <class T>
  T run(Task<T> operation) {
    allow_blocking_calls = 0;
    T result = sync_wait(std::move(operation));
    BOOST_TEST(allow_blocking_calls <= 1U);
    return result;
  }

  /// Resets `first` to this file and returns it. The operation then stores the attributes from
  /// before and after it there.
  FileRef& ref(const FileId& id) { return first = {id}; }

  Result<Attributes> stat(const FileId& id) { return run(backend->get_attributes(*this, id)); }
  Result<Found> lookup(const FileId& directory, const std::string& name) {
    return run(backend->lookup(*this, ref(directory), name));
  }
  Result<std::optional<Found>> create(const FileId& directory, const std::string& name,
                                      const NewFile& wanted = {}) {
    return run(backend->create(*this, ref(directory), name, wanted));
  }
  FileId make(const FileId& directory, const std::string& name, FileType type = FileType::regular,
              uint32_t mode = 0777) {
    return value_of(create(directory, name, {type, {.mode = mode}})).value().id;
  }
  Result<size_t> write(const FileId& id, uint64_t offset, std::string_view data) {
    return run(backend->write(*this, ref(id), offset, bytes(data), Stability::none));
  }
  Result<ReadData> read(const FileId& id, uint64_t offset = 0, uint32_t count = 1 << 20) {
    return run(backend->read(*this, ref(id), offset, count));
  }
  std::string contents(const FileId& id) { return text(value_of(read(id)).bytes); }
  Errc set(const FileId& id, const NewAttributes& wanted, std::optional<Time> ctime = {}) {
    return run(backend->set_attributes(*this, ref(id), wanted, ctime));
  }
  Errc remove(const FileId& directory, const std::string& name) {
    return run(backend->remove(*this, ref(directory), name));
  }
  Errc remove_directory(const FileId& directory, const std::string& name) {
    return run(backend->remove_directory(*this, ref(directory), name));
  }
  Errc rename(const FileId& from, const std::string& old_name, const FileId& to,
              const std::string& new_name) {
    return run(backend->rename(*this, ref(from), old_name, second = {to}, new_name));
  }
  Errc link(const FileId& id, const FileId& directory, const std::string& name) {
    return run(backend->link(*this, ref(id), second = {directory}, name));
  }
  uint32_t rights(const FileId& id) { return value_of(run(backend->access(*this, ref(id), 0x3f))); }
  Usage usage() { return value_of(run(backend->usage(*this, ref(backend->root())))); }

  /// Adds up to `most` entries to `page`, and moves `cookie` past them.
  Errc list(const FileId& directory, uint64_t& cookie, size_t most,
            std::map<std::string, std::optional<Found>>& page) {
    const Listing listing{cookie, true, 4096, [&](const DirectoryEntry& entry) {
                            if (page.size() == most) {
                              return false;
                            }
                            page.emplace(entry.name, entry.file);
                            cookie = entry.cookie;
                            return true;
                          }};
    return run(backend->list(*this, ref(directory), listing));
  }

  std::unique_ptr<Backend> backend;
  Credentials user = posix::own_credentials();
  unsigned allow_blocking_calls = 0;
  FileRef first;
  FileRef second;

 private:
  std::vector<std::byte> memory_;
};

}  // namespace test
}  // namespace rdmarpc::fs
