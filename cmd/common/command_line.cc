// Only this file includes CLI11, which is slow to compile.
#include "cmd/common/command_line.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <cstdio>

#include "base/log.h"
#include "cmd/common/process.h"
#include "rdmarpc/error.h"

namespace rdmarpc::cmd {
namespace {

size_t word_count(const Setting& setting) { return split(setting.placeholder, ' ').size(); }

// CLI11 splits a word in brackets at its commas, unless a NUL follows it. No argument contains a
// NUL.

std::vector<std::string> guarded_in_reverse(int argc, const char* const* argv) {
  std::vector<std::string> words;
  for (int index = argc - 1; index > 0; --index) {
    std::string& word = words.emplace_back(argv[index]);
    if (word.starts_with('[') && word.ends_with(']')) {
      word += '\0';
    }
  }
  return words;
}

CLI::results_t unguarded(CLI::results_t words) {
  for (std::string& word : words) {
    std::erase(word, '\0');
  }
  return words;
}

/// Shows the operand that follows a repeatable operand as required. CLI11 treats it as optional.
class UsageFormatter : public CLI::Formatter {
  std::string make_option_usage(const CLI::Option* option) const override {
    return option->get_name(true, false) + (option->get_allow_extra_args() ? "..." : "");
  }
};

/// Parses each use of a setting. `label` starts its errors.
CLI::callback_t parser_for(const Setting& setting, const std::string& label) {
  return [&setting, label](const CLI::results_t& given) {
    const CLI::results_t words = unguarded(given);
    const size_t count = word_count(setting);
    try {
      if (words.size() % count != 0) {
        throw InvalidArgument("it needs " + setting.placeholder);
      }
      for (const std::string& word : words) {
        // CLI11 would take the next option for a value that was left out, and so lose it.
        if (label.starts_with("--") && word.starts_with("--")) {
          throw InvalidArgument(
              fmt::format("it needs {} before '{}'", setting.placeholder, escaped(word)));
        }
      }
      for (size_t first = 0; first < words.size(); first += count) {
        setting.parse(Words(words).subspan(first, count));
      }
    } catch (const InvalidArgument& error) {
      throw InvalidArgument(fmt::format("{}: {}", label, error.what()));
    }
    return true;
  };
}

CLI::Option* add_switch(CLI::App& app, const Setting& setting) {
  const bool on = setting.print() == "on";
  const std::string letter = setting.letter != 0 ? fmt::format("-{},", setting.letter) : "";
  return app
      .add_flag_callback(
          letter + (on ? "--no-" : "--") + setting.name,
          [&setting, word = std::string(on ? "off" : "on")] { setting.parse({&word, 1}); },
          setting.help)
      ->disable_flag_override();
}

CLI::Option* add_option(CLI::App& app, const Setting& setting) {
  const std::string flag = "--" + setting.name;
  const std::string preset = setting.print();
  std::string help = setting.help + (setting.repeatable ? " (repeatable)" : "");
  if (!preset.empty()) {
    help += fmt::format(" [{}]", preset);
  }
  return app.add_option(flag, parser_for(setting, flag), help)
      ->option_text(setting.placeholder)
      ->type_name(setting.placeholder)
      ->type_size(static_cast<int>(word_count(setting)))
      ->multi_option_policy(setting.repeatable ? CLI::MultiOptionPolicy::TakeAll
                                               : CLI::MultiOptionPolicy::TakeLast);
}

/// CLI11 gives every word to a repeatable operand, so this parser passes the last word to `next`.
CLI::callback_t parser_for_two(const Setting& operand, const Setting& next) {
  return [&operand, &next](const CLI::results_t& words) {
    if (words.size() < 2) {
      throw CLI::RequiredError(next.name);
    }
    return parser_for(operand, operand.name)({words.begin(), words.end() - 1}) &&
           parser_for(next, next.name)({words.back()});
  };
}

void declare_operands(CLI::App& app, const std::vector<Setting>& operands) {
  for (size_t index = 0; index < operands.size(); ++index) {
    const Setting& operand = operands[index];
    const bool hands_on = operand.repeatable && index + 1 < operands.size();
    CLI::Option* option = app.add_option(
        operand.name,
        hands_on ? parser_for_two(operand, operands[index + 1]) : parser_for(operand, operand.name),
        operand.help);
    option->required(index == 0 || !operands[index - 1].repeatable);
    if (operand.repeatable) {
      option->expected(1, -1)->allow_extra_args();
    }
  }
}

void declare(CLI::App& app, const Command& command) {
  app.allow_extras();  // chosen() reports them
  declare_operands(app, command.operands);
  for (const SettingGroup& group : command.options) {
    for (const Setting& setting : group.settings) {
      (setting.is_switch() ? add_switch(app, setting) : add_option(app, setting))
          ->group(group.title);
    }
  }
  for (const Command& subcommand : command.subcommands) {
    declare(*app.add_subcommand(subcommand.name, subcommand.summary), subcommand);
  }
  app.require_subcommand(0, 1);
}

const Command* chosen(const CLI::App& app, const Command& command) {
  for (const std::string& word : app.remaining()) {
    if (word != "--") {
      const char* const other = command.run ? "unexpected argument" : "unknown command";
      throw CLI::ValidationError(
          fmt::format("{} '{}'", word.starts_with('-') ? "unknown option" : other, word));
    }
  }
  for (const Command& subcommand : command.subcommands) {
    if (app.got_subcommand(subcommand.name)) {
      return chosen(*app.get_subcommand(subcommand.name), subcommand);
    }
  }
  if (!command.run) {
    throw CLI::ValidationError("no command given");
  }
  return &command;
}

/// Returns null if the command line asked for help or the version, which is then printed.
const Command* parse(const Command& command, int argc, const char* const* argv) {
  CLI::App app(command.summary, command.name);
  app.set_version_flag("--version", command.name + " " RDMARPC_VERSION);
  app.formatter(std::make_shared<UsageFormatter>());
  app.get_formatter()->column_width(34);
  declare(app, command);
  try {
    app.parse(guarded_in_reverse(argc, argv));
    return chosen(app, command);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return nullptr;
  } catch (const CLI::ParseError& error) {
    std::string name = command.name;
    for (const CLI::App* subcommand : app.get_subcommands()) {
      name += " " + subcommand->get_name();
    }
    throw InvalidArgument(fmt::format("{}; see '{} --help'", escaped(error.what()), name));
  }
}

}  // namespace

ExitStatus run_command_line(const Command& command, int argc, const char* const* argv) {
  try {
    const Command* const wanted = parse(command, argc, argv);
    return wanted != nullptr ? wanted->run() : exit_success;
  } catch (const InvalidArgument& error) {
    print_error(error.what());
    return exit_usage;
  } catch (const std::bad_alloc&) {
    print_error("out of memory; ask for smaller sizes, or raise the limit (ulimit -v)");
  } catch (const std::exception& error) {
    print_error(error.what());
  }
  return exit_failure;
}

}  // namespace rdmarpc::cmd
