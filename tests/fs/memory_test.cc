// What a RAM disk does beyond the contract.
#include <random>

#include "fs/memory/memory_backend.h"
#include "tests/fs/driver.h"

namespace rdmarpc::fs::test {
namespace {

struct SmallDisk : Driver {
  static constexpr size_t capacity = 256 << 10;

  SmallDisk() {
    backend = std::make_unique<memory::MemoryBackend>(capacity, user);
    root = backend->root();
  }

  FileId root;
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(ram_disk, SmallDisk)

BOOST_AUTO_TEST_CASE(data_stops_at_the_bound_and_its_space_returns) {
  const uint64_t at_first = usage().free_bytes;
  const FileId file = make(root, "f");
  const size_t written = value_of(write(file, 0, std::string(capacity, 'x')));
  BOOST_TEST((written < capacity && written > capacity * 9 / 10));
  BOOST_TEST(write(file, written, "x").error() == Errc::no_space);
  BOOST_TEST(value_of(write(file, 5, "in place")) == 8U);
  BOOST_TEST(allow_blocking_calls == 0U);
  BOOST_TEST(set(file, {.size = 1}) == Errc::ok);
  BOOST_TEST(value_of(write(file, INT64_MAX - 1, "x")) == 1U);
  BOOST_TEST(value_of(stat(file)).used == 8192U);
  BOOST_TEST(remove(root, "f") == Errc::ok);
  BOOST_TEST(usage().free_bytes == at_first);
}

BOOST_AUTO_TEST_CASE(files_names_and_link_targets_count_too) {
  const uint64_t at_first = usage().free_bytes;
  const FileId file = make(root, "f");
  const NewFile soft{.type = FileType::symlink, .target = std::string(4000, 'x')};
  const std::pair<size_t, std::function<Errc(const std::string&)>> ways[] = {
      {512, [&](const std::string& name) { return create(root, name).error(); }},
      {4000, [&](const std::string& name) { return create(root, name, soft).error(); }},
      {128, [&](const std::string& name) { return link(file, root, name); }},
  };
  for (const auto& [least_cost, add] : ways) {
    size_t count = 0;
    while (count < capacity / least_cost && !failed(add(std::to_string(count)))) {
      ++count;
    }
    BOOST_TEST(add(std::to_string(count)) == Errc::no_space);
    BOOST_TEST(lookup(root, std::to_string(count)).error() == Errc::not_found);
    while (count != 0) {
      BOOST_REQUIRE_EQUAL(remove(root, std::to_string(--count)), Errc::ok);
    }
  }
  BOOST_TEST(rename(root, "f", root, "longer") == Errc::ok);
  BOOST_TEST(remove(root, "longer") == Errc::ok);
  BOOST_TEST(usage().free_bytes == at_first);
}

BOOST_AUTO_TEST_CASE(random_writes_and_truncations_match_a_string) {
  const FileId file = make(root, "f");
  std::mt19937 random(1);
  std::string model;
  for (int i = 0; i < 500; ++i) {
    const size_t offset = random() % 8 * 4096 + random() % 3 * 4095 % 4097;
    if (random() % 4 == 0) {
      model.resize(offset);
      BOOST_REQUIRE_EQUAL(set(file, {.size = offset}), Errc::ok);
    } else {
      const std::string data(1 + random() % 9000, static_cast<char>('a' + i % 26));
      model.resize(std::max(model.size(), offset + data.size()));
      model.replace(offset, data.size(), data);
      value_of(write(file, offset, data));
    }
    BOOST_REQUIRE((first.attributes.value().ctime > first.before.value().ctime));
    BOOST_REQUIRE(contents(file) == model);
  }
}

BOOST_AUTO_TEST_CASE(a_large_file_is_cut_anywhere) {
  constexpr size_t size = 12 << 20;
  backend = std::make_unique<memory::MemoryBackend>(2 * size, user);
  const FileId file = make(backend->root(), "f");
  std::mt19937 random(2);
  std::string model;
  for (int i = 0; i < 6; ++i) {
    for (int piece = 0; piece < 40; ++piece) {
      const size_t offset = random() % (size - (1 << 19));
      const std::string data(1 + random() % (1 << 19), static_cast<char>('a' + piece % 26));
      model.resize(std::max(model.size(), offset + data.size()));
      model.replace(offset, data.size(), data);
      value_of(write(file, offset, data));
    }
    for (const size_t length : {random() % size & ~size_t{i % 2 * 4095U}, size}) {
      model.resize(length);
      BOOST_REQUIRE_EQUAL(set(file, {.size = length}), Errc::ok);
    }
    BOOST_REQUIRE(text(value_of(read(file, 0, size)).bytes) == model);
  }
}

BOOST_AUTO_TEST_CASE(a_large_file_is_freed_on_a_worker_without_the_lock) {
  struct Watched : Driver {
    Task<> wait(Callback<void(Waker)> register_waker, IfAbandoned if_abandoned) override {
      BOOST_TEST((if_abandoned == IfAbandoned::go_on));
      // This needs the lock, and finds that the blocks are still there.
      FileRef top{backend->root()};
      free_meanwhile = value_of(sync_wait(backend->usage(*this, top))).free_bytes;
      return Driver::wait(std::move(register_waker), if_abandoned);
    }
    std::optional<uint64_t> free_meanwhile;
  } disk;
  constexpr size_t size = 2 << 20;
  disk.backend = std::make_unique<memory::MemoryBackend>(2 * size, user);
  const FileId top = disk.backend->root();
  const NewFile emptied{.attributes = {.size = 0}, .if_exists = NewFile::IfExists::reuse};
  const std::function<Errc(const FileId&)> ways[] = {
      [&](const FileId&) { return disk.remove(top, "f"); },
      [&](const FileId&) { return disk.rename(top, "other", top, "f"); },
      [&](const FileId&) { return disk.create(top, "f", emptied).error(); },
      [&](const FileId& file) { return disk.set(file, {.size = 1}); },
  };
  for (const auto& way : ways) {
    for (const size_t length : {size_t{4096}, size}) {
      value_of(disk.create(top, "other", emptied));
      const FileId file = value_of(disk.create(top, "f", emptied)).value().id;
      value_of(disk.write(file, 0, std::string(length, 'x')));
      disk.free_meanwhile.reset();
      BOOST_TEST(way(file) == Errc::ok);
      BOOST_TEST(disk.free_meanwhile.has_value() == (length == size));
      BOOST_TEST(disk.free_meanwhile.value_or(0) < size);
      BOOST_TEST(disk.usage().free_bytes > 2 * size - 16384);
    }
  }
}

BOOST_AUTO_TEST_CASE(another_disks_ids_are_stale) {
  const SmallDisk other;
  BOOST_TEST(stat(other.root).error() == Errc::stale);
}

BOOST_AUTO_TEST_CASE(a_guest_has_no_special_rights) {
  const FileId file = make(root, "f", FileType::regular, 0011);
  user = {.uid = 0, .gid = 7, .guest = true};
  BOOST_TEST(read(file).error() == Errc::access_denied);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmarpc::fs::test
