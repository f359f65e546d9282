#include "cmd/rdmarpcctl/json.h"

#include <fmt/format.h>
#include <google/protobuf/message.h>

#include <algorithm>
#include <vector>

#include "mgmt/text.h"

namespace rdmarpc::cmd {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

std::string object(const Message& message);

std::string quoted(const std::string& text) {
  std::string result = "\"";
  for (const char c : mgmt::printable_message(text)) {
    if (c == '"' || c == '\\') {
      result += '\\';
    }
    result += c;
  }
  return result + '"';
}

std::string single(const Message& message, const FieldDescriptor* field) {
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  switch (field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_BOOL:
      return fmt::to_string(reflection.GetBool(message, field));
    case FieldDescriptor::CPPTYPE_UINT32:
      return fmt::to_string(reflection.GetUInt32(message, field));
    case FieldDescriptor::CPPTYPE_UINT64:
      return fmt::to_string(reflection.GetUInt64(message, field));
    case FieldDescriptor::CPPTYPE_DOUBLE:
      return fmt::format("{:.3f}", reflection.GetDouble(message, field));
    case FieldDescriptor::CPPTYPE_STRING:
      return quoted(reflection.GetString(message, field));
    case FieldDescriptor::CPPTYPE_MESSAGE:
      return object(reflection.GetMessage(message, field));
    default:
      throw std::logic_error(field->full_name() + " has a type that --json cannot print");
  }
}

/// Prints a list of strings or of messages, or a map whose keys are strings.
std::string repeated(const Message& message, const FieldDescriptor* field) {
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  std::vector<std::string> items;
  for (int index = 0; index < reflection.FieldSize(message, field); ++index) {
    if (field->cpp_type() == FieldDescriptor::CPPTYPE_STRING) {
      items.push_back(quoted(reflection.GetRepeatedString(message, field, index)));
      continue;
    }
    const Message& item = reflection.GetRepeatedMessage(message, field, index);
    items.push_back(field->is_map() ? single(item, field->message_type()->map_key()) + ':' +
                                          single(item, field->message_type()->map_value())
                                    : object(item));
  }
  if (field->is_map()) {
    std::ranges::sort(items);
    return fmt::format("{{{}}}", fmt::join(items, ","));
  }
  return fmt::format("[{}]", fmt::join(items, ","));
}

std::string object(const Message& message) {
  std::vector<std::string> members;
  for (int index = 0; index < message.GetDescriptor()->field_count(); ++index) {
    const FieldDescriptor* const field = message.GetDescriptor()->field(index);
    if (field->containing_oneof() == nullptr || message.GetReflection()->HasField(message, field)) {
      members.push_back(quoted(field->name()) + ':' +
                        (field->is_repeated() ? repeated(message, field) : single(message, field)));
    }
  }
  return fmt::format("{{{}}}", fmt::join(members, ","));
}

}  // namespace

std::string json_line(const Message& message) { return object(message) + '\n'; }

}  // namespace rdmarpc::cmd
