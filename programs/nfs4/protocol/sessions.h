// The arguments and results of the operations on clients and sessions, and the callbacks
// (RFC 7863).
#pragma once

#include "programs/nfs4/protocol/types.h"
#include "rdmarpc/rpc.h"

namespace rdmarpc::nfs4 {

enum class Protection : uint32_t { none, machine_credential, secret_verifier };

/// EXCHANGE_ID's arguments and results differ only in what follows for Protection::secret_verifier.
template <class SsvDetails>
struct StateProtection {
  Protection how = Protection::none;
  std::array<Bitmap, 2> operations{};
  SsvDetails terms{};

  static void transcode(auto& stream, auto& self) {
    stream(self.how);
    if (self.how > Protection::secret_verifier) {
      stream.fail();
    } else if (self.how != Protection::none) {
      stream(self.operations);
    }
    if (self.how == Protection::secret_verifier) {
      stream(self.terms);
    }
  }
};

struct SsvParameters {
  std::vector<xdr::Opaque> hash_algorithms{};
  std::vector<xdr::Opaque> ciphers{};
  uint32_t window = 0;
  uint32_t handle_count = 0;
};

struct SsvInfo {
  uint32_t hash_algorithm = 0;
  uint32_t cipher = 0;
  uint32_t length = 0;
  uint32_t window = 0;
  std::vector<xdr::Opaque> handles{};
};

struct Implementation {
  std::string domain{};
  std::string name{};
  Time built{};
};

struct ExchangeArguments {
  static constexpr uint32_t known_flags = 0x4007'0103;
  /// Minor version 2 adds this flag.
  static constexpr uint32_t supports_fencing = 0x4;
  static constexpr uint32_t is_update = 0x4000'0000;

  uint64_t verifier = 0;
  Identifier owner{};
  uint32_t flags = 0;
  StateProtection<SsvParameters> protection{};
  xdr::Bounded<std::vector<Implementation>, 1> implementation{};
};

struct ExchangeResults {
  static constexpr uint32_t is_without_pnfs = 0x0001'0000;
  static constexpr uint32_t is_confirmed = 0x8000'0000;

  uint64_t client_id = 0;
  uint32_t sequence = 0;
  uint32_t flags = 0;
  StateProtection<SsvInfo> protection{};
  uint64_t minor_id = 0;
  std::string major_id{};
  std::string scope{};
  std::vector<Implementation> implementation{};
};

struct Channel {
  uint32_t header_padding = 0;
  uint32_t max_request = 0;
  uint32_t max_response = 0;
  uint32_t max_cached_response = 0;
  uint32_t max_operations = 0;
  uint32_t slots = 0;
  xdr::Bounded<std::vector<uint32_t>, 1> rdma_read_depth{};
};

struct CallbackSecurity {
  struct System {
    uint32_t stamp = 0;
    xdr::Bounded<std::string, 255> machine{};
    uint32_t uid = 0;
    uint32_t gid = 0;
    xdr::Bounded<std::vector<uint32_t>, 16> groups{};
  };

  AuthFlavor flavor = AuthFlavor::none;
  System system{};

  static void transcode(auto& stream, auto& self) {
    stream(self.flavor);
    if (self.flavor == AuthFlavor::sys) {
      stream(self.system);
    } else if (self.flavor == AuthFlavor::rpcsec_gss) {
      stream(uint32_t{}, xdr::Opaque{}, xdr::Opaque{});
    } else if (self.flavor != AuthFlavor::none) {
      stream.fail();
    }
  }
};

struct CallbackTerms {
  uint32_t program = 0;
  std::vector<CallbackSecurity> security{};
};

struct CreateSessionArguments {
  static constexpr uint32_t known_flags = 0x7;
  static constexpr uint32_t binds_backchannel = 0x2;

  uint64_t client_id = 0;
  uint32_t sequence = 0;
  uint32_t flags = 0;
  Channel fore{};
  Channel back{};
  CallbackTerms callbacks{};
};

struct CreateSessionResults {
  SessionId session{};
  uint32_t sequence = 0;
  uint32_t flags = 0;
  Channel fore{};
  Channel back{};
};

/// The arguments and the results of BIND_CONN_TO_SESSION are alike.
struct Binding {
  enum class Direction : uint32_t { fore = 1, back = 2, both = 3, back_or_both = 7 };

  SessionId session{};
  Direction direction = Direction::fore;
  bool in_rdma_mode = false;
};

struct SequenceArguments {
  SessionId session{};
  uint32_t sequence = 0;
  uint32_t slot = 0;
  uint32_t highest_slot = 0;
  bool cache_this = false;
};

struct SequenceResults {
  static constexpr uint32_t callback_path_down = 0x001;
  static constexpr uint32_t delegation_revoked = 0x040;
  static constexpr uint32_t session_callback_path_down = 0x200;
  static constexpr uint32_t backchannel_fault = 0x400;

  SessionId session{};
  uint32_t sequence = 0;
  uint32_t slot = 0;
  uint32_t highest_slot = 0;
  uint32_t target_highest_slot = 0;
  uint32_t flags = 0;
};

struct SetSsvArguments {
  xdr::Opaque verifier{};
  xdr::Opaque digest{};
};

/// A CB_COMPOUND of CB_SEQUENCE and one more operation.
struct CallbackArguments {
  static constexpr uint32_t sequence_operation = 11;
  enum class Operation : uint32_t { recall = 4, notify_lock = 13 };

  std::string tag{};
  uint32_t minor_version = 1;
  SequenceArguments sequence{};
  Operation operation = Operation::recall;
  std::vector<std::byte> file{};
  Stateid delegation{};
  StateOwner lock_owner{};

  static void transcode(auto& stream, auto& self) {
    // The zeros are the callback's identifier, and the length of the list of referring calls.
    stream(self.tag, self.minor_version, uint32_t{}, uint32_t{2}, uint32_t{sequence_operation},
           self.sequence, uint32_t{}, self.operation);
    if (self.operation == Operation::recall) {
      stream(self.delegation, bool{}, self.file);
    } else {
      stream(self.file, self.lock_owner);
    }
  }
};

/// This is the start of a CB_COMPOUND's reply, up to the status of its CB_SEQUENCE.
struct CallbackResults {
  Stat status = Stat::ok;
  std::string tag{};
  uint32_t count = 0;
  Stat sequence_status = Stat::ok;

  static void transcode(auto& stream, auto& self) {
    stream(self.status, self.tag, self.count);
    if (self.count != 0) {
      stream(uint32_t{CallbackArguments::sequence_operation}, self.sequence_status);
    }
  }
};

}  // namespace rdmarpc::nfs4
