// Only this file includes spdlog, which is slow to compile.
#include "cmd/rdmarpcd/process/log_output.h"

#include <spdlog/async_logger.h>
#include <spdlog/details/thread_pool.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <array>

namespace rdmarpc::cmd {
namespace {

constexpr size_t queued_lines = 2048;
/// These are in the order of LogLevel.
constexpr std::array levels{spdlog::level::debug, spdlog::level::info, spdlog::level::warn,
                            spdlog::level::err, spdlog::level::off};

}  // namespace

LogOutput::LogOutput(LogLevel level) {
  const auto writer = std::make_shared<spdlog::details::thread_pool>(queued_lines, 1);
  const auto logger =
      std::make_shared<spdlog::async_logger>("", std::make_shared<spdlog::sinks::stderr_sink_mt>(),
                                             writer, spdlog::async_overflow_policy::overrun_oldest);
  logger->set_level(spdlog::level::trace);
  logger->set_pattern("%Y-%m-%d %H:%M:%S.%e %l: %v");
  writer_ = writer;
  set_log_level(level);
  set_log_sink([logger](LogLevel severity, std::string_view line) {
    logger->log(levels.at(static_cast<size_t>(severity)),
                spdlog::string_view_t(line.data(), line.size()));
  });
}

LogOutput::~LogOutput() { set_log_sink({}); }

}  // namespace rdmarpc::cmd
