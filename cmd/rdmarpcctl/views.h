// Each response of the admin service, as text for people.
#pragma once

#include <string>

#include "mgmt/admin.pb.h"

namespace rdmarpc::cmd {

namespace v1 = admin::v1;

/// Says whether the status includes the connections and the calls in flight.
bool is_complete_status(const v1::Status& status);

std::string view(const v1::Done& done);
std::string view(const v1::Status& status);
std::string view(const v1::Listener& listener);
std::string view(const v1::ListenerList& list);
std::string view(const v1::Export& entry);
std::string view(const v1::ExportList& list);
std::string view(const v1::RouteList& list);
std::string view(const v1::AllowList& list);
std::string view(const v1::Connection& connection);
std::string view(const v1::ConnectionList& list);
std::string view(const v1::SessionList& list);
std::string view(const v1::LockList& list);
std::string view(const v1::LocksReleased& released);
std::string view(const v1::ClientList& list);
std::string view(const v1::ClientDetails& details);
std::string view(const v1::CallList& list);
std::string view(const v1::ProgramList& list);
std::string view(const v1::DeviceList& list);
std::string view(const v1::Stats& stats);
std::string view(const v1::Setting& setting);
std::string view(const v1::Config& config);
std::string view(const v1::Reload& reload);
std::string view(const v1::LogLevel& level);
std::string view(const v1::Event& event);

enum class Ranking { client, exported, user, file };

/// The text takes at most `lines` lines, if that is 12 or more.
std::string view(const v1::Load& load, Ranking by, int lines);

}  // namespace rdmarpc::cmd
