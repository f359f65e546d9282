// Pipelined NFSv3 calls across the files of data_set.h, with every answer checked. It looks the
// files up once, prints "ready", and then reports on one run for each line of its input:
//
//   OPERATION FILES DEPTH CONNECTIONS USERS SECONDS
//
// A run goes through the first FILES files in a shuffled order, with DEPTH calls in flight on each
// connection. It ends after SECONDS, or with 0 after one pass.
#include <algorithm>
#include <atomic>
#include <functional>
#include <future>
#include <iostream>
#include <list>
#include <numeric>
#include <random>

#include "bench/loads/data_set.h"
#include "bench/loads/load.h"
#include "programs/nfs3/mount_protocol.h"
#include "rdmarpc/client.h"

namespace rdmarpc::bench {
namespace {

namespace proc = nfs3::proc;

constexpr uint32_t large_read = 1 << 20;

/// One call after another, on its client's thread.
struct Stream {
  using Start = std::function<void(Stream&, uint64_t item)>;

  struct Run {
    Start start;
    std::vector<uint32_t> order;
    std::optional<Clock::time_point> deadline;
    std::atomic<uint64_t> calls = 0;
  };

  void next() {
    const uint64_t number = run.calls++;
    if (run.deadline ? Clock::now() < *run.deadline : number < run.order.size()) {
      run.start(*this, run.order[number % run.order.size()]);
    } else {
      --run.calls;
      ended.set_value(true);
    }
  }

  template <class A, class R, class Check>
  void call(const Procedure<A, R>& procedure, const std::type_identity_t<A>& arguments, Check check,
            std::optional<size_t> max_bulk = {}) {
    client.call_async(procedure, arguments,
                      [this, check](const Result<R>& reply) {
                        if (reply && reply->status == nfs3::NfsStat::ok && check(reply->ok)) {
                          next();
                        } else {
                          ended.set_value(false);
                        }
                      },
                      {.credential = &credential, .max_bulk = max_bulk});
  }

  Run& run;
  const Client& client;
  uint32_t user;
  Credential credential = Credential::sys({.uid = first_uid + user, .gid = first_uid + user});
  std::promise<bool> ended{};
};

struct Shape {
  uint64_t items = 0;
  unsigned depth = 16;
  unsigned connections = 1;
  uint32_t users = 1;
  std::string seconds = "0";
};

class Load {
 public:
  explicit Load(const Operands& operands) : url_(operands[0]), files_(std::stoul(operands[3])) {
    const Client& client = clients_.emplace_back(url_, options());
    const auto find = [&](const nfs3::Handle& folder, const std::string& name) {
      const auto found = client.call(proc::lookup, {folder, name}).value();
      require(found.status == nfs3::NfsStat::ok, "the data set lacks a file");
      return found.ok;
    };
    const nfs3::Handle root =
        Client(operands[1], options()).call(proc::mnt, {operands[2]}).value().ok.handle;
    large_ = find(root, large_name);
    for (uint64_t file = 0; file < files_.size(); file += files_in_a_folder) {
      folders_.push_back(find(root, read_folder(file)).handle);
    }
    run({files_.size()}, [this](Stream& stream, uint64_t file) {
      stream.call(proc::lookup, where(file), [this, file](const nfs3::Found& found) {
        files_[file] = found.handle;
        return true;
      });
    });
    for (uint32_t user = 0; user < most_users; ++user) {
      const nfs3::Handle folder = find(root, write_folder(user)).handle;
      run({files_of_a_user}, [&](Stream& stream, uint64_t file) {
        stream.call(proc::lookup, {folder, file_name(file)}, [&, file](const nfs3::Found& found) {
          written_.at(user).at(file) = found.handle;
          return true;
        });
      });
    }
    fill_with_offsets(block_, 0);
  }

  void measure(const std::string& operation, Shape shape) {
    require(shape.items <= files_.size() && shape.users - 1 < most_users,
            "too many files or users");
    const uint32_t size = operation == "read-large-1m" ? large_read : small_size;
    if (operation.starts_with("read-large")) {
      shape.items = large_.attributes.value_or(nfs3::Attributes{}).size / size;
    } else if (operation.starts_with("write")) {
      shape.items = files_of_a_user;
    }
    const auto [calls, start] = run(shape, starter(operation, size));
    report(calls, size, start);
  }

 private:
  // The client sleeps between replies as the kernel's does, and leaves its CPU to the server.
  static ClientOptions options() {
    return {.transport = {.spin = {}}, .credential = Credential::of_process()};
  }

  nfs3::Where where(uint64_t file) const {
    return {folders_[file / files_in_a_folder], file_name(file)};
  }

  static void read(Stream& stream, const nfs3::Range& range, uint64_t first_word) {
    stream.call(
        proc::read, range,
        [first_word, size = range.count](const auto& ok) {
          return ok.data.bytes.size() == size && holds_offsets(ok.data.bytes, first_word);
        },
        range.count);
  }

  Stream::Start starter(const std::string& operation, uint32_t size) const {
    if (operation == "getattr") {
      return [this](Stream& stream, uint64_t file) {
        stream.call(proc::getattr, files_[file],
                    [](const nfs3::Attributes& found) { return found.size == small_size; });
      };
    }
    if (operation == "lookup") {
      return [this](Stream& stream, uint64_t file) {
        stream.call(proc::lookup, where(file), [this, file](const nfs3::Found& found) {
          return found.handle == files_[file];
        });
      };
    }
    if (operation == "access") {
      return [this](Stream& stream, uint64_t file) {
        using Bit = nfs3::AccessArguments;
        stream.call(
            proc::access, {files_[file], Bit::read | Bit::modify | Bit::extend | Bit::execute},
            [](uint32_t granted) { return (granted & (Bit::read | Bit::execute)) == Bit::read; });
      };
    }
    if (operation == "read") {
      return [this](Stream& stream, uint64_t file) {
        read(stream, {files_[file], 0, small_size}, file * small_size);
      };
    }
    if (operation == "read-large-4k" || operation == "read-large-1m") {
      return [this, size](Stream& stream, uint64_t block) {
        read(stream, {large_.handle, block * size, size}, block * size);
      };
    }
    require(operation == "write" || operation == "write-sync", "no such operation");
    const auto stable = operation == "write" ? nfs3::Stable::unstable : nfs3::Stable::file_sync;
    return [this, stable](Stream& stream, uint64_t file) {
      stream.call(
          proc::write,
          {written_.at(stream.user).at(file),
           0,
           small_size,
           stable,
           {std::as_bytes(std::span(block_))}},
          [stable](const auto& ok) { return ok.count == small_size && ok.committed >= stable; });
    };
  }

  std::pair<uint64_t, Clock::time_point> run(const Shape& shape, Stream::Start start) {
    while (clients_.size() < shape.connections) {
      clients_.emplace_back(url_, options());
    }
    Stream::Run shared{std::move(start), std::vector<uint32_t>(shape.items), std::nullopt};
    require(shape.items != 0, "there is nothing to call for");
    std::iota(shared.order.begin(), shared.order.end(), 0);
    std::ranges::shuffle(shared.order, random_);
    std::list<Stream> streams;
    std::vector<std::future<bool>> outcomes;
    for (unsigned i = 0; i < shape.connections * shape.depth; ++i) {
      streams.push_back({shared, *std::next(clients_.begin(), i / shape.depth), i % shape.users});
      outcomes.push_back(streams.back().ended.get_future());
    }
    const Clock::time_point began = Clock::now();
    if (shape.seconds != "0") {
      shared.deadline = seconds_from_now(shape.seconds);
    }
    std::ranges::for_each(streams, &Stream::next);
    bool right = true;
    for (std::future<bool>& outcome : outcomes) {
      right &= outcome.get();
    }
    require(right, "a call failed, or its answer was wrong");
    return {shared.calls, began};
  }

  const std::string url_;
  std::list<Client> clients_;
  std::vector<nfs3::Handle> folders_;
  std::vector<nfs3::Handle> files_;
  std::array<std::array<nfs3::Handle, files_of_a_user>, most_users> written_;
  nfs3::Found large_;
  std::vector<uint64_t> block_ = std::vector<uint64_t>(small_size / sizeof(uint64_t));
  std::mt19937_64 random_{1};  // NOLINT(cert-msc32-c,cert-msc51-cpp): runs are to be repeatable
};

void serve_commands(const Operands& operands) {
  const auto load = std::make_unique<Load>(operands);
  std::puts("ready");
  std::fflush(stdout);
  std::string operation;
  for (Shape shape; std::cin >> operation >> shape.items >> shape.depth >> shape.connections >>
                    shape.users >> shape.seconds;) {
    load->measure(operation, shape);
    std::fflush(stdout);
  }
}

}  // namespace
}  // namespace rdmarpc::bench

int main(int argc, char** argv) {
  constexpr std::array usage{"NFS_URL", "MOUNT_URL", "FOLDER", "FILES"};
  return rdmarpc::bench::run(argc, argv, usage, rdmarpc::bench::serve_commands);
}
